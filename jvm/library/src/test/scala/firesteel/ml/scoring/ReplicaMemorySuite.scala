package firesteel.ml.scoring

import firesteel.Suite

/** How many replicas of a network fit in the native memory that is spare. */
class ReplicaMemorySuite extends Suite {
  private val memory = ReplicaMemory(bytesEach = 100, sharedBytes = 400)

  test("the running tasks divide the spare memory") {
    assert(memory.affordable(started = 1, spareBytes = 800, runningTasks = 1) == 9)
    assert(memory.affordable(started = 1, spareBytes = 800, runningTasks = 4) == 3)
  }

  test("the shared weights are counted until the first replica has allocated them") {
    assert(memory.affordable(started = 0, spareBytes = 1000, runningTasks = 2) == 3)
    assert(memory.affordable(started = 1, spareBytes = 400, runningTasks = 2) == 3)
  }

  test("without spare memory, a task keeps the replicas that it has, and gets at least one") {
    assert(memory.affordable(started = 3, spareBytes = -1000, runningTasks = 1) == 3)
    assert(memory.affordable(started = 0, spareBytes = 300, runningTasks = 1) == 1)
  }
}

package firesteel.task

import java.util.concurrent.atomic.AtomicInteger

import org.apache.spark.TaskContext

import firesteel.Cancellation
import firesteel.nn.{Network, TrainableNetwork}

/**
 * Permission for a training task to use idle cores of its executor, which Spark has not reserved
 * for it. [[IdleCores]] decides it on the driver, and the task starts its network through it.
 *
 * @param threads the most threads that the task may run
 * @param executorCores the cores that the training tasks of one executor divide evenly
 */
private[firesteel] final case class CoreGrant(threads: Int, executorCores: Int) {

  /**
   * Gives the current task a network. If the task succeeds, the network is kept for the next task
   * of the same fit, which saves allocating it again.
   */
  def start(spec: NetworkSpec, fitKey: AnyRef): TaskNetwork = {
    val reservedThreads = spec.threads
    val wantedThreads = threads.max(reservedThreads)
    val (trainable, maxThreads) = IdleNetworks.take(fitKey, wantedThreads).getOrElse {
      new TrainableNetwork(spec.start(wantedThreads)) -> wantedThreads
    }
    // A user-defined layer may keep any state and expects to be closed, so it is never reused.
    val isReusable = !spec.hasUserLayers
    CoreGrant.running.incrementAndGet()
    // Spark 3.5.0 has no TaskContext.isFailed. Failure listeners run before completion listeners.
    var hasFailed = false
    TaskContext.get().addTaskFailureListener((_: TaskContext, _: Throwable) => hasFailed = true)
    TaskContext.get().addTaskCompletionListener[Unit] { task =>
      CoreGrant.running.decrementAndGet()
      if (isReusable && !hasFailed && !task.isInterrupted())
        IdleNetworks.leave(fitKey, maxThreads, trainable)
      else trainable.network.close()
    }
    new TaskNetwork(
      trainable,
      maxThreads.min(wantedThreads),
      () => (executorCores / CoreGrant.running.get).max(reservedThreads))
  }
}

private[firesteel] object CoreGrant {

  /** The grant that leaves a task with only the cores that Spark reserved for it. */
  val NoExtraCores: CoreGrant = CoreGrant(threads = 1, executorCores = 1)

  /** The number of training tasks that are running in this JVM. */
  private val running = new AtomicInteger

  /** Whether a training task is running in this JVM. */
  def isTraining: Boolean = running.get > 0
}

/** A task's network, whose thread count follows the task's current share of the cores. */
private[firesteel] final class TaskNetwork(
    val trainable: TrainableNetwork,
    maxThreads: Int,
    coreShare: () => Int) {
  val network: Network = trainable.network
  private var threadsInUse: Int = 0

  def threads: Int = threadsInUse

  /** Checks for cancellation and adjusts the thread count. Call it before each block of rows. */
  def beforeBlock(): Unit = {
    Cancellation.check()
    val wanted = coreShare().min(maxThreads)
    if (wanted != threadsInUse) network.useThreads(wanted)
    threadsInUse = wanted
  }
}

package firesteel.train

import java.nio.file.{Files, Paths}

import org.apache.spark.scheduler._
import org.apache.spark.sql.SparkSession

import firesteel.ml.NetworkRegressor
import firesteel.nn._
import firesteel.task.OnCluster

/** Executors that die while weights too large for a broadcast are trained. */
class LostExecutorSuite extends OnCluster {
  test("killing an executor during a merge, or a single worker's, does not change the result") {
    val output = submit(LostExecutorJob, 1, "")
    assert(output.contains("4 workers: a task was lost: true, same bits: true"), output)
    assert(output.contains("1 workers: a task was lost: true, same bits: true"), output)
    assert(output.contains("whose weights an executor has lost"), output)
  }
}

object LostExecutorJob {
  def main(args: Array[String]): Unit = {
    val spark = SparkSession.builder().getOrCreate()
    val rows =
      spark.range(0, 8, 1, 1).selectExpr("array(id, id * 3 % 11) as features", "id as label")
    val network =
      Sequential(Embedding(11, 8), Flatten(), Linear(2600), Tanh(), Linear(2600), Linear(1))
    def fit(workers: Int): Seq[Array[Float]] = {
      val learned = new NetworkRegressor().setNetwork(network)
        .setNumWorkers(workers).setBatchSize(1).setStepsPerRound(2).setMaxIter(2)
        .fit(rows).learned
      (learned.weights +: learned.tables).map(_.floats)
    }
    // In the second epoch, four workers merge once and a single worker runs four rounds.
    try for ((workers, job) <- Seq(4 -> 1, 1 -> 2)) {
        val undisturbed = fit(workers)
        val killer = new Killer(job)
        spark.sparkContext.addSparkListener(killer)
        val same = fit(workers).corresponds(undisturbed)(java.util.Arrays.equals(_, _))
        println(s"$workers workers: a task was lost: ${killer.lostATask}, same bits: $same")
      }
    finally spark.stop()
  }

  /** Kills this driver's own executor as it starts the last stage of a job of the second epoch. */
  private final class Killer(jobNumber: Int) extends SparkListener {
    private var (jobs, stage, hasKilled) = (0, -1, false)
    @volatile var lostATask = false

    override def onJobStart(job: SparkListenerJobStart): Unit =
      if (job.properties.getProperty("spark.job.description", "").contains("epoch 1 of")) {
        jobs += 1
        if (jobs == jobNumber) stage = job.stageIds.max
      }

    override def onTaskStart(task: SparkListenerTaskStart): Unit =
      if (task.stageId == stage && !hasKilled) {
        hasKilled = true
        ProcessHandle.current.children.forEach { child =>
          val arguments = Files.readString(Paths.get(s"/proc/${child.pid}/cmdline")).split(0.toChar)
          if (arguments.containsSlice(Seq("--executor-id", task.taskInfo.executorId))) {
            child.destroyForcibly()
          }
        }
      }

    override def onTaskEnd(task: SparkListenerTaskEnd): Unit =
      if (task.stageId == stage && task.taskInfo.failed) lostATask = true
  }
}

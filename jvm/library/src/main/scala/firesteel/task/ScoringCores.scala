package firesteel.task

import org.apache.spark.executor.FiresteelExecutor
import org.apache.spark.ml.classification.FiresteelShim
import org.apache.spark.{SparkContext, TaskContext}

/**
 * Decides how many threads a scoring task computes on. That is an equal share of its executor's
 * cores among the tasks that run there, and at least what Spark reserved for it. So a job of one
 * partition uses the whole executor, and so does the last task of a larger job.
 *
 * A fit plans its own jobs, with [[IdleCores]]. Scoring is part of the user's query, whose stages
 * it cannot change, so each task looks at its executor before each block of rows.
 *
 * @param executorCores the cores that Spark gives the executor
 */
private[firesteel] final class ScoringCores(spec: NetworkSpec, executorCores: Int) {
  private val reserved: Int = spec.threads
  private lazy val taskCounter: Option[() => Int] = FiresteelExecutor.runningTasks
  private val borrows: Boolean =
    spec.borrowsCores && executorCores > reserved && taskCounter.nonEmpty

  /** The most threads that `threads` ever gives. Spark may count more cores than the machine has. */
  val maxThreads: Int =
    if (!borrows) reserved
    else executorCores.min(
      Runtime.getRuntime.availableProcessors).min(NetworkSpec.MaxThreads).max(reserved)

  /** A stage that can fill the executor is assumed to, since its other tasks may still be starting. */
  private var lastShare: Int =
    if (TaskContext.get().numPartitions() >= maxThreads) reserved else maxThreads

  /** How many tasks the executor is running now, this one included. */
  def runningTasks(): Int = taskCounter.fold(1)(count => count().max(1))

  /**
   * The threads for the next piece of work. Cores are given up at once, but are taken only when
   * they have been idle twice in a row, because a busy executor also has a gap between two tasks.
   */
  def threads(): Int = synchronized {
    // A training task may be using more cores than its equal share.
    val share =
      if (!borrows || CoreGrant.isTraining) reserved
      else (maxThreads / runningTasks()).max(reserved)
    val steadyShare = share.min(lastShare)
    lastShare = share
    steadyShare
  }
}

private[firesteel] object ScoringCores {

  /**
   * The cores of the smallest executor, as the driver knows them. With dynamic allocation there may
   * be no executor yet, and then only the settings can tell.
   */
  def ofExecutors(context: SparkContext): Int =
    FiresteelShim.executorCores(context).reduceOption(_ min _)
      .orElse(new ClusterSettings(context.getConf).executorCores)
      .getOrElse(1)
}

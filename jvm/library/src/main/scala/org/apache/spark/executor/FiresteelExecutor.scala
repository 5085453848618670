package org.apache.spark.executor

import org.apache.spark.{SparkEnv, TaskContext}

/** Gives a task access to what Spark keeps package-private on its executor. It is not for users. */
object FiresteelExecutor {

  /**
   * A function that counts the tasks that this executor is running, of all jobs. It reads Spark's
   * metric `threadpool.activeTasks`, and is `None` if the executor has no such metric.
   */
  def runningTasks: Option[() => Int] = {
    val sources = SparkEnv.get.metricsSystem.getSourcesByName("executor")
    val gauges = sources.flatMap(source =>
      Option(source.metricRegistry.getGauges.get("threadpool.activeTasks")))
    gauges.headOption.map(gauge => () => gauge.getValue.asInstanceOf[Number].intValue)
  }

  /** Runs `work` on a thread that is not Spark's, with `task` as its `TaskContext`. */
  def asPartOf(task: TaskContext)(work: => Unit): Unit = {
    TaskContext.setTaskContext(task)
    try work
    finally TaskContext.unset()
  }
}

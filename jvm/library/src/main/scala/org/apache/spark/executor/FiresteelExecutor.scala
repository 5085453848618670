package org.apache.spark.executor

import org.apache.spark.{SparkEnv, TaskContext}

/** Gives a task access to what Spark keeps package-private on its executor. It is not for users. */
object FiresteelExecutor {

  /**
   * A function that counts the tasks that this executor is running, of all jobs. It reads Spark's
   * metric `threadpool.activeTasks`, and is `None` if the executor has no such metric.
   */
  def runningTasks: Option[() => Int] = {
    val metric = "threadpool.activeTasks"
    val sources = SparkEnv.get.metricsSystem.getSourcesByName("executor")
    sources.map(_.metricRegistry.getGauges).find(_.containsKey(metric)).map { gauges => () =>
      gauges.get(metric).getValue.asInstanceOf[Number].intValue
    }
  }

  /** Wraps `work` so that another thread runs it with this task's context and class loader. */
  def asPartOfTask(work: => Unit): Runnable = {
    val task = TaskContext.get()
    val classLoader = Thread.currentThread.getContextClassLoader
    () => {
      TaskContext.setTaskContext(task)
      Thread.currentThread.setContextClassLoader(classLoader)
      try work
      finally TaskContext.unset()
    }
  }
}

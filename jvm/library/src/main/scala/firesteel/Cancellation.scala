package firesteel

import org.apache.spark.{TaskContext, TaskKilledException}

/**
 * Lets a long-running task notice that its job was cancelled.
 *
 * A thread interrupt does not stop native code, and Spark itself checks for cancellation only
 * between the batches of its data source. A network can spend minutes on one such batch.
 */
private[firesteel] object Cancellation {

  /**
   * Throws if Spark has killed the current task. Call it before each block of rows. Outside a task
   * it does nothing.
   */
  def check(): Unit = {
    val task = TaskContext.get()
    if (task != null && task.isInterrupted()) throw new TaskKilledException
  }
}

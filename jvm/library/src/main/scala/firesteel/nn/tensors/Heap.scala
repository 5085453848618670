package firesteel.nn.tensors

/** Refuses what could never fit the heap, because an `OutOfMemoryError` ends a Spark executor. */
private[firesteel] object Heap {
  def size: Long = Runtime.getRuntime.maxMemory

  def require(bytes: Long, holder: => String): Unit = {
    val needed = bytes >> 20
    val limit = size >> 20
    if (needed > limit * 3 / 4) {
      throw new IllegalStateException(
        s"$holder needs at least $needed MiB of heap, and this JVM has $limit MiB for everything. " +
          "Raise spark.driver.memory or spark.executor.memory, or make it smaller.")
    }
  }

  /** Makes one array. If there is no gap for it, nothing else has been harmed. */
  def allocate[A](bytes: Long, holder: => String)(array: => A): A = {
    require(bytes, holder)
    try array
    catch {
      // Not given as the cause, where Spark would find it.
      case _: OutOfMemoryError =>
        throw new IllegalStateException(
          s"$holder needs at least ${bytes >> 20} MiB of heap in one piece, which this JVM does " +
            "not have free. Raise spark.driver.memory or spark.executor.memory, or make it smaller.")
    }
  }
}

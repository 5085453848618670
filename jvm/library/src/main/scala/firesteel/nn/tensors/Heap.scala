package firesteel.nn.tensors

/** Refuses what could never fit the heap, because an `OutOfMemoryError` ends a Spark executor. */
private[firesteel] object Heap {
  def size: Long = Runtime.getRuntime.maxMemory

  /** Throws if `bytes` is over three quarters of the heap. `holder` is the message's subject. */
  def require(bytes: Long, holder: => String): Unit = {
    val needed = bytes >> 20
    val limit = size >> 20
    if (needed > limit * 3 / 4) {
      throw new IllegalStateException(
        s"$holder needs at least $needed MiB of heap, and this JVM has $limit MiB for everything. " +
          "Raise spark.driver.memory or spark.executor.memory, or make it smaller.")
    }
  }

  /** Allocates one array. Failing to find room for it harms nothing else, so that is safe to catch. */
  def allocate[A](bytes: Long, holder: => String)(array: => A): A = {
    require(bytes, holder)
    try array
    catch {
      // Spark would end the executor if it found this error among the causes.
      case _: OutOfMemoryError =>
        throw new IllegalStateException(
          s"$holder needs at least ${bytes >> 20} MiB of heap in one piece, which this JVM does " +
            "not have free. Raise spark.driver.memory or spark.executor.memory, or make it smaller.")
    }
  }
}

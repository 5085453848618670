package firesteel.task

import java.util.concurrent.atomic.{AtomicInteger, AtomicReference}
import java.util.concurrent.{CompletableFuture, ExecutorService, Executors}

import org.apache.spark.executor.FiresteelExecutor

import firesteel.Cancellation

/**
 * Runs a task's loop on several JVM threads, for work such as decoding images. The kernels' own
 * threads cannot do that, because they are not attached to the JVM.
 */
private[firesteel] object HelperThreads {

  /** It starts threads as they are needed, and ends those that have been idle for a minute. */
  private val pool: ExecutorService = Executors.newCachedThreadPool { (work: Runnable) =>
    val thread = new Thread(work, "Firesteel helper")
    thread.setDaemon(true)
    thread
  }

  /**
   * Calls `work(thread, index)` for every index below `count`, on `threads` threads. Thread 0 is
   * the caller's, and each takes the next index when it is free. They stop early if a call throws
   * or the task is cancelled, and all have stopped when this returns or throws.
   */
  def forEach(count: Int, threads: Int)(work: (Int, Int) => Unit): Unit = {
    val nextIndex = new AtomicInteger
    val failure = new AtomicReference[Throwable]
    def run(thread: Int): Unit =
      try {
        var index = nextIndex.getAndIncrement()
        while (index < count && failure.get == null) {
          Cancellation.check()
          work(thread, index)
          index = nextIndex.getAndIncrement()
        }
      } catch { case thrown: Throwable => failure.compareAndSet(null, thrown) }

    val helpers = (1 until threads).map { thread =>
      CompletableFuture.runAsync(FiresteelExecutor.asPartOfTask(run(thread)), pool)
    }
    run(thread = 0)
    helpers.foreach(_.join())
    if (failure.get != null) throw failure.get
  }
}

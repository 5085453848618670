package firesteel.task

import java.util.concurrent.atomic.{AtomicBoolean, AtomicInteger, AtomicReference}
import java.util.concurrent.{CompletableFuture, ExecutorService, Executors}

import org.apache.spark.TaskContext
import org.apache.spark.executor.FiresteelExecutor

import firesteel.Cancellation

/**
 * Runs a task's loop on several JVM threads, for work such as decoding images. The kernels' own
 * threads cannot do that, because they are not attached to the JVM.
 */
private[firesteel] object HelperThreads {

  /** It starts threads as they are needed, and ends those that have been idle for a minute. */
  private val pool: ExecutorService = Executors.newCachedThreadPool { (work: Runnable) =>
    val thread = new Thread(work, "Firesteel reader")
    thread.setDaemon(true)
    thread
  }

  /**
   * Whether `holds` is true for every index below `count`. It runs on up to `threads` threads, of
   * which the caller's is one. They stop early once a call is false or throws, and all have stopped
   * when this returns or throws.
   */
  def forAll(count: Int, threads: Int)(holds: Int => Boolean): Boolean =
    if (threads.min(count) <= 1) (0 until count).forall(holds)
    else {
      val nextIndex = new AtomicInteger
      val allHold = new AtomicBoolean(true)
      val failure = new AtomicReference[Throwable]
      def work(): Unit =
        try {
          var index = nextIndex.getAndIncrement()
          while (index < count && allHold.get) {
            Cancellation.check()
            if (!holds(index)) allHold.set(false)
            index = nextIndex.getAndIncrement()
          }
        } catch {
          case thrown: Throwable =>
            failure.compareAndSet(null, thrown)
            allHold.set(false)
        }
      val task = TaskContext.get()
      val helpers = Seq.fill(threads.min(count) - 1) {
        CompletableFuture.runAsync(() => FiresteelExecutor.asPartOf(task)(work()), pool)
      }
      work()
      helpers.foreach(_.join())
      if (failure.get != null) throw failure.get
      allHold.get
    }

  /** The results of `compute` for each index below `count`, in order. */
  def tabulate[A](count: Int, threads: Int)(compute: Int => A): IndexedSeq[A] = {
    val results = Array.fill[Option[A]](count)(None)
    forAll(count, threads) { index =>
      results(index) = Some(compute(index))
      true
    }
    results.toVector.flatten
  }
}

package firesteel.train

import java.lang.management.ManagementFactory
import java.util.concurrent.atomic.AtomicLong
import javax.management.{JMException, ObjectName}

import firesteel.nn.tensors.Heap

/**
 * One fit's claim on the driver's heap, which earlier models and other fits use too.
 *
 * @param cached the bytes of rows that Spark caches on this heap, which the caller counts itself
 */
private[train] final class DriverHeap(cached: () => Long) extends AutoCloseable {
  private var claimed: Long = 0L

  /** The least that was seen in use, garbage included. */
  private var leastInUse: Long = inUse

  /** What all else takes, apart from the cache. */
  def others: Long =
    leastInUse.max(DriverHeap.SparkItself + DriverHeap.ofAllFits.get - claimed)

  /** It collects garbage only if that may change the answer. */
  def holds(bytes: Long): Boolean = {
    val limit = DriverHeap.usable(Heap.size)
    def enough: Boolean = bytes + others <= limit
    if (!enough && bytes <= limit) {
      measure()
      if (!enough) {
        // Spark drops the broadcasts of dead models shortly after a collection.
        Thread.sleep(300)
        measure()
      }
    }
    enough
  }

  /** Later, what the fit itself holds cannot be told from the rest. */
  def measure(): Unit = {
    DriverHeap.collectGarbage()
    leastInUse = leastInUse.min(inUse)
  }

  def claim(bytes: Long): Unit = {
    DriverHeap.ofAllFits.addAndGet(bytes - claimed)
    claimed = bytes
  }

  override def close(): Unit = claim(0L)

  private def inUse: Long =
    Runtime.getRuntime.totalMemory - Runtime.getRuntime.freeMemory - cached()
}

private[train] object DriverHeap {
  val SparkItself: Long = 64L << 20

  private val ofAllFits = new AtomicLong

  /** The rest is for rows at work, for young objects, and for the gaps between large arrays. */
  def usable(heap: Long): Long = heap / 5 * 4

  /** HotSpot's command works under `-XX:+DisableExplicitGC` too. Other JVMs may lack it. */
  private def collectGarbage(): Unit = {
    val commands = new ObjectName("com.sun.management:type=DiagnosticCommand")
    try ManagementFactory.getPlatformMBeanServer.invoke(commands, "gcRun", null, null)
    catch { case _: JMException => System.gc() }
    ()
  }
}

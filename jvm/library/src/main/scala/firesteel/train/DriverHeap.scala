package firesteel.train

import java.lang.management.ManagementFactory
import java.util.concurrent.atomic.AtomicLong
import javax.management.{JMException, ObjectName}

/**
 * Tracks, for [[MemoryCheck]], one fit's reservation on the driver's heap, which it shares with
 * earlier models and with other running fits.
 *
 * @param cached the bytes of rows that Spark caches on this heap, which the caller counts itself
 */
private[train] final class DriverHeap(cached: () => Long) extends AutoCloseable {
  private var claimed: Long = 0L

  /** The lowest heap usage seen so far. It includes garbage until `measure` is called. */
  private var leastInUse: Long = inUse

  /** The bytes that everything but this fit and Spark's cache takes. */
  def others: Long =
    leastInUse.max(DriverHeap.SparkOverhead + DriverHeap.claimedByAllFits.get - claimed)

  /** Whether `bytes` more stay within `limit`. It collects garbage only if that could matter. */
  def holds(bytes: Long, limit: Long): Boolean = {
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

  /**
   * Collects garbage and measures the heap again. This is most accurate before the fit allocates,
   * because its own arrays cannot be told apart from other data afterwards.
   */
  def measure(): Unit = {
    DriverHeap.collectGarbage()
    leastInUse = leastInUse.min(inUse)
  }

  /** Sets this fit's reservation, which concurrent fits then count as used. */
  def claim(bytes: Long): Unit = {
    DriverHeap.claimedByAllFits.addAndGet(bytes - claimed)
    claimed = bytes
  }

  override def close(): Unit = claim(0L)

  private def inUse: Long =
    Runtime.getRuntime.totalMemory - Runtime.getRuntime.freeMemory - cached()
}

private[train] object DriverHeap {

  /** The heap that Spark needs for itself in any JVM. */
  val SparkOverhead: Long = 64L << 20

  private val claimedByAllFits = new AtomicLong

  /**
   * Uses HotSpot's diagnostic command, which works even under `-XX:+DisableExplicitGC`. Other JVMs
   * may lack it.
   */
  private def collectGarbage(): Unit = {
    val commands = new ObjectName("com.sun.management:type=DiagnosticCommand")
    try ManagementFactory.getPlatformMBeanServer.invoke(commands, "gcRun", null, null)
    catch { case _: JMException => System.gc() }
    ()
  }
}

package firesteel.bridge

import java.lang.management.ManagementFactory
import java.util.Locale

import scala.util.Try

import com.sun.management.{HotSpotDiagnosticMXBean, OperatingSystemMXBean}

/** The most native memory that this JVM's networks and images may hold together. */
private[firesteel] object MemoryLimit {
  private val Property: String = "firesteel.maxNativeMemory"
  private val Size = """(\d{1,18}(?:\.\d+)?)\s*([kmgt]?)i?b?""".r

  /** The system property's value, or by default a share of the memory beside the heap. */
  def bytes: Long = sys.props.get(Property).fold(besideTheHeap)(parse)

  /**
   * What can be allocated before half of the limit is in use. Caches and other memory that only
   * saves time keep within that, so that they leave room for what is needed.
   */
  def spareBytes: Long = half - Native.api.liveBytes()
  private lazy val half: Long = bytes / 2

  def parse(text: String): Long = text.trim.toLowerCase(Locale.ROOT) match {
    case Size(number, unit) =>
      val power = if (unit.isEmpty) 0 else 1 + "kmgt".indexOf(unit)
      (number.toDouble * math.pow(1024, power.toDouble)).toLong
    case _ =>
      throw new IllegalArgumentException(s"-D$Property is '$text'. Give a size such as 512m or 4g.")
  }

  /**
   * The default limit: three quarters of what the heap and Spark leave of `all`, which is the
   * machine's or the container's memory. The rest is for the JVM itself. Where they leave nothing,
   * the limit is at most an eighth of `all`.
   */
  def within(all: Long, heap: Long, sparkShare: Long): Long = {
    val spare = all - heap - sparkShare
    if (spare > 0) spare / 4 * 3
    else if (all > heap) (all / 8).min(within(all, heap, 0))
    else all / 8
  }

  private def besideTheHeap: Long = {
    val system = ManagementFactory.getPlatformMXBean(classOf[OperatingSystemMXBean])
    // A `Network` also runs with no Spark on the class path.
    val sparkShare =
      try SparkShare.bytes
      catch { case _: NoClassDefFoundError => 0L }
    within(system.getTotalPhysicalMemorySize, heap, sparkShare)
  }

  /**
   * The heap's full size, which only HotSpot reports. `maxMemory` leaves out a survivor space, up
   * to a ninth of the heap.
   */
  private def heap: Long = {
    def options = ManagementFactory.getPlatformMXBean(classOf[HotSpotDiagnosticMXBean])
    Try(options.getVMOption("MaxHeapSize").getValue.toLong).getOrElse(Runtime.getRuntime.maxMemory)
  }
}

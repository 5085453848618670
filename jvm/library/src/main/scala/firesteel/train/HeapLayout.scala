package firesteel.train

import java.lang.management.ManagementFactory

import scala.util.Try

import com.sun.management.HotSpotDiagnosticMXBean

import firesteel.nn.tensors.Heap

/**
 * One JVM's heap.
 *
 * @param region the bytes in each of G1's regions, or 0 under another collector
 */
private[firesteel] final case class HeapLayout(size: Long, region: Long) {
  import HeapLayout.Piece

  /** What an array leaves unused. One of half a region or more has its regions to itself. */
  def slack(bytes: Long): Long =
    if (region == 0 || 2 * bytes < region) 0L else region - bytes % region

  /** What a broadcast's pieces take, which with their headers never fill regions evenly. */
  def inPieces(bytes: Long): Long =
    if (region == 0) bytes
    else if (region <= Piece) bytes * (Piece / region + 1) / (Piece / region)
    else bytes * (region / Piece) / (region / Piece - 1)
}

private[firesteel] object HeapLayout {
  private val Piece: Long = 4L << 20

  lazy val own: HeapLayout = {
    val usesG1 = option("UseG1GC").contains("true")
    HeapLayout(Heap.size, if (usesG1) option("G1HeapRegionSize").fold(0L)(_.toLong) else 0L)
  }

  /** Only HotSpot has these. */
  private def option(name: String): Option[String] = Try {
    ManagementFactory.getPlatformMXBean(classOf[HotSpotDiagnosticMXBean]).getVMOption(name).getValue
  }.toOption
}

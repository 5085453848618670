package firesteel.train

import java.lang.management.ManagementFactory

import scala.util.Try

import com.sun.management.HotSpotDiagnosticMXBean

import firesteel.nn.tensors.Heap

/**
 * The size of a JVM's heap, and how its garbage collector lays out large arrays. G1 gives such
 * arrays whole regions, so they can take much more heap than their length suggests.
 *
 * @param region the size of a G1 region in bytes, or 0 under another collector
 */
private[firesteel] final case class HeapLayout(size: Long, region: Long) {
  import HeapLayout.Piece

  /** The bytes wasted after an array. G1 gives an array of half a region or more its own regions. */
  def slack(bytes: Long): Long =
    if (region == 0 || 2 * bytes < region) 0L else region - bytes % region

  /**
   * The heap that a broadcast of this size takes. Spark cuts it into pieces of 4 MiB, and with
   * their array headers those never fill regions evenly.
   */
  def broadcastSize(bytes: Long): Long =
    if (region == 0) bytes
    else if (region <= Piece) bytes * (Piece / region + 1) / (Piece / region)
    else bytes * (region / Piece) / (region / Piece - 1)
}

private[firesteel] object HeapLayout {

  /** The default of `spark.broadcast.blockSize`. */
  private val Piece: Long = 4L << 20

  /** The layout of this JVM's heap. */
  lazy val current: HeapLayout = {
    val usesG1 = option("UseG1GC").contains("true")
    HeapLayout(Heap.size, if (usesG1) option("G1HeapRegionSize").fold(0L)(_.toLong) else 0L)
  }

  /** Reads a VM option. Only HotSpot has this interface. */
  private def option(name: String): Option[String] = Try {
    ManagementFactory.getPlatformMXBean(classOf[HotSpotDiagnosticMXBean]).getVMOption(name).getValue
  }.toOption
}

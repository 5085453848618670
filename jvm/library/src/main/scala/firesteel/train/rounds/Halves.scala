package firesteel.train.rounds

import java.lang.Float.{floatToRawIntBits, intBitsToFloat}

import org.apache.spark.unsafe.Platform

/** Numbers in bfloat16. They lie in bytes, which Java serialisation copies as they are. */
private[rounds] final class Halves(val length: Int) extends Serializable {
  private val bytes: Array[Byte] = new Array(2 * length)

  /** Makes those from `at` on the nearest to `values`. */
  def put(at: Int, values: Array[Float]): Unit = {
    val start = address(at, values.length)
    var index = 0
    while (index < values.length) {
      // The carry out of a NaN's mantissa would make it zero, but arithmetic leaves those bits clear.
      Platform.putShort(
        bytes,
        start + 2L * index,
        (floatToRawIntBits(values(index)) + 0x8000 >> 16).toShort)
      index += 1
    }
  }

  /** Adds those from `at` on, each times `factor`, to `sums`. */
  def addTo(sums: Array[Float], at: Int, factor: Float): Unit = {
    val start = address(at, sums.length)
    var index = 0
    while (index < sums.length) {
      sums(index) += factor * intBitsToFloat(Platform.getShort(bytes, start + 2L * index) << 16)
      index += 1
    }
  }

  def assign(other: Halves): Unit = System.arraycopy(other.bytes, 0, bytes, 0, bytes.length)

  private def address(at: Int, count: Int): Long = {
    java.util.Objects.checkFromIndexSize(at, count, length)
    Platform.BYTE_ARRAY_OFFSET + 2L * at
  }
}

private[rounds] object Halves {
  private val Stretch: Int = 1 << 13

  /**
   * Calls `use` with the start of each stretch of `length` values, and zeros that stay in the
   * cache.
   */
  def inStretches(length: Int)(use: (Int, Array[Float]) => Unit): Unit = {
    val whole = new Array[Float](Stretch.min(length))
    for (at <- 0 until length by Stretch) {
      java.util.Arrays.fill(whole, 0f)
      use(at, if (length - at >= whole.length) whole else new Array(length - at))
    }
  }
}

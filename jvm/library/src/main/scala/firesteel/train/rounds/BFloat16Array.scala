package firesteel.train.rounds

import java.lang.Float.{floatToRawIntBits, intBitsToFloat}
import java.util.Objects.checkFromIndexSize

import org.apache.spark.unsafe.Platform

/**
 * Numbers in bfloat16. They lie in bytes, which Java serialisation copies as they are. Each pass
 * has a small method of its own, which the JVM compiles early.
 */
private[rounds] final class BFloat16Array(val length: Int) extends Serializable {
  private val bytes: Array[Byte] = new Array(2 * length)

  /** Makes those from `at` on the nearest to `values`. */
  def put(at: Int, values: Array[Float]): Unit = {
    checkFromIndexSize(at, values.length, length)
    var index = 0
    while (index < values.length) {
      set(at + index, values(index))
      index += 1
    }
  }

  /** The same for `values` less their counterparts in `before`, which is as long as this. */
  def putSteps(at: Int, values: Array[Float], before: Array[Float]): Unit = {
    checkFromIndexSize(at, values.length, length)
    var index = 0
    while (index < values.length) {
      set(at + index, values(index) - before(at + index))
      index += 1
    }
  }

  /** Fills `values` with those from `at` on. */
  def read(at: Int, values: Array[Float]): Unit = {
    checkFromIndexSize(at, values.length, length)
    var index = 0
    while (index < values.length) {
      values(index) = get(at + index)
      index += 1
    }
  }

  /** Adds `count` from `at` on, each times `factor`, to `sums` from `first` on. */
  def addTo(sums: Array[Float], first: Int, at: Int, count: Int, factor: Float): Unit = {
    checkFromIndexSize(at, count, length)
    var index = 0
    while (index < count) {
      sums(first + index) += factor * get(at + index)
      index += 1
    }
  }

  def assign(other: BFloat16Array): Unit = System.arraycopy(other.bytes, 0, bytes, 0, bytes.length)

  private def get(index: Int): Float =
    intBitsToFloat(Platform.getShort(bytes, address(index)) << 16)

  // The carry out of a NaN's mantissa would make it zero, but arithmetic leaves those bits clear.
  private def set(index: Int, value: Float): Unit =
    Platform.putShort(bytes, address(index), (floatToRawIntBits(value) + 0x8000 >> 16).toShort)

  private def address(index: Int): Long = Platform.BYTE_ARRAY_OFFSET + 2L * index
}

private[rounds] object BFloat16Array {
  private val Stretch: Int = 1 << 13

  /**
   * Calls `use` with the start of each stretch of `length` values, and room that stays in the
   * cache.
   */
  def inStretches(length: Int)(use: (Int, Array[Float]) => Unit): Unit = {
    val whole = new Array[Float](Stretch.min(length))
    for (at <- 0 until length by Stretch)
      use(at, if (length - at >= whole.length) whole else new Array(length - at))
  }

  /** Their order decides the last bits. */
  def weightedSum(terms: Seq[(BFloat16Array, Float)]): BFloat16Array = terms match {
    case Seq((only, 1f)) => only
    case _ =>
      val total = new BFloat16Array(terms.head._1.length)
      inStretches(total.length) { (at, sums) =>
        java.util.Arrays.fill(sums, 0f)
        for ((term, factor) <- terms) term.addTo(sums, 0, at, sums.length, factor)
        total.put(at, sums)
      }
      total
  }
}

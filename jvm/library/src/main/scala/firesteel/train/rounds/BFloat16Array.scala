package firesteel.train.rounds

import java.lang.Float.{floatToRawIntBits, intBitsToFloat}
import java.util.Objects.checkFromIndexSize

import org.apache.spark.unsafe.Platform

/**
 * An array of bfloat16 numbers, in which the workers of [[SlicedDeltaAveraging]] send the changes
 * in their weights. A bfloat16 is the upper 16 bits of a float.
 *
 * The numbers are stored as bytes, which Java serialisation copies in bulk. Each loop has a small
 * method of its own, so that the JIT compiles it early.
 */
private[rounds] final class BFloat16Array(val length: Int) extends Serializable {
  private val bytes: Array[Byte] = new Array(2 * length)

  /** Stores `values` from index `at` on, rounded to the nearest bfloat16. */
  def put(at: Int, values: Array[Float]): Unit = {
    checkFromIndexSize(at, values.length, length)
    var index = 0
    while (index < values.length) {
      set(at + index, values(index))
      index += 1
    }
  }

  /**
   * Like `put`, but stores `values` minus the matching elements of `before`, which is as long as
   * this array.
   */
  def putDifferences(at: Int, values: Array[Float], before: Array[Float]): Unit = {
    checkFromIndexSize(at, values.length, length)
    var index = 0
    while (index < values.length) {
      set(at + index, values(index) - before(at + index))
      index += 1
    }
  }

  /** Fills `values` with the numbers from index `at` on. */
  def read(at: Int, values: Array[Float]): Unit = {
    checkFromIndexSize(at, values.length, length)
    var index = 0
    while (index < values.length) {
      values(index) = get(at + index)
      index += 1
    }
  }

  /** Adds `count` numbers from index `at` on, each times `factor`, to `sums` from index `first` on. */
  def addTo(sums: Array[Float], first: Int, at: Int, count: Int, factor: Float): Unit = {
    checkFromIndexSize(at, count, length)
    var index = 0
    while (index < count) {
      sums(first + index) += factor * get(at + index)
      index += 1
    }
  }

  /** Overwrites this array with `other`, which has the same length. */
  def assign(other: BFloat16Array): Unit = System.arraycopy(other.bytes, 0, bytes, 0, bytes.length)

  /** Reads without a bounds check, so the callers check their whole range first. */
  private def get(index: Int): Float =
    intBitsToFloat(Platform.getShort(bytes, address(index)) << 16)

  /**
   * Rounds by adding half of the last kept bit. The carry could turn a NaN with a full mantissa
   * into zero, but arithmetic never produces such a NaN.
   */
  private def set(index: Int, value: Float): Unit =
    Platform.putShort(bytes, address(index), (floatToRawIntBits(value) + 0x8000 >> 16).toShort)

  private def address(index: Int): Long = Platform.BYTE_ARRAY_OFFSET + 2L * index
}

private[rounds] object BFloat16Array {

  /** This many floats take 32 KiB, which is about the size of an L1 cache. */
  private val ChunkLength: Int = 1 << 13

  /**
   * Cuts `length` values into chunks that fit the CPU's cache, and calls `use` with each chunk's
   * start and a scratch array of its length.
   */
  def inChunks(length: Int)(use: (Int, Array[Float]) => Unit): Unit = {
    val scratch = new Array[Float](ChunkLength.min(length))
    for (at <- 0 until length by ChunkLength)
      use(at, if (length - at >= scratch.length) scratch else new Array(length - at))
  }

  /**
   * The sum of the arrays, each times its factor. They are added in the order given, which
   * determines the last bits of the result.
   */
  def weightedSum(terms: Seq[(BFloat16Array, Float)]): BFloat16Array = terms match {
    case Seq((only, 1f)) => only
    case _ =>
      val total = new BFloat16Array(terms.head._1.length)
      inChunks(total.length) { (at, sums) =>
        java.util.Arrays.fill(sums, 0f)
        for ((term, factor) <- terms) term.addTo(sums, 0, at, sums.length, factor)
        total.put(at, sums)
      }
      total
  }
}

package firesteel.train.rounds

import java.lang.Float.{floatToRawIntBits, intBitsToFloat}

import org.apache.spark.unsafe.Platform

import firesteel.nn.tensors.Values

/**
 * An array of bfloat16 numbers, in which the workers of [[SlicedDeltaAveraging]] send the changes
 * in their weights. A bfloat16 is the upper 16 bits of a float.
 *
 * The numbers are stored as bytes, which Java serialisation copies in bulk. Each loop has a small
 * method of its own, so that the JIT compiles it early.
 */
private[rounds] final class BFloat16Array(val length: Int) extends Serializable {
  private val bytes: Array[Byte] = new Array(2 * length)

  private def put(values: Array[Float]): Unit = {
    var index = 0
    while (index < length) {
      set(index, values(index))
      index += 1
    }
  }

  /** The numbers as floats. */
  def toValues: Values = {
    val values = new Array[Float](length)
    addTo(values, 1f)
    Values.of(values)
  }

  /** Adds the numbers, each times `factor`, to `sums`. */
  def addTo(sums: Array[Float], factor: Float): Unit = {
    var index = 0
    while (index < length) {
      sums(index) += factor * get(index)
      index += 1
    }
  }

  /** It has no bounds check, so the callers stay below `length`. */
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

  /** Rounds floats to the nearest bfloat16. */
  def of(values: Array[Float]): BFloat16Array = {
    val array = new BFloat16Array(values.length)
    array.put(values)
    array
  }

  /**
   * The sum of the arrays, each times its factor. They are added in the order given, which
   * determines the last bits of the result.
   */
  def weightedSum(terms: Seq[(BFloat16Array, Float)]): BFloat16Array = terms match {
    case Seq((only, 1f)) => only
    case _ =>
      val sums = new Array[Float](terms.head._1.length)
      for ((term, factor) <- terms) term.addTo(sums, factor)
      of(sums)
  }
}

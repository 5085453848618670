package firesteel.data

import org.apache.spark.ml.linalg.SQLDataTypes.VectorType
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.UnsafeArrayData
import org.apache.spark.sql.catalyst.util.ArrayData
import org.apache.spark.sql.types.{ArrayType, DataType, FloatType, NumericType}
import org.apache.spark.unsafe.Platform
import org.apache.spark.unsafe.bitset.BitSetMethods

/**
 * The fast path for reading features: it copies a row's value into the float array of a batch,
 * `block`, with no vector in between. It declines a value that has the wrong size, or that holds a
 * null, a NaN or an infinity. Such a row goes to its [[Reader]], which reports what is wrong.
 */
private[firesteel] abstract class FloatCopier extends Serializable {

  /** Returns whether it has copied the value, which then fills the `size` floats from `at`. */
  def apply(row: InternalRow, position: Int, block: Array[Float], at: Int, size: Int): Boolean
}

private[firesteel] object FloatCopier {

  /** The copier for a column of this type, once `Source.numbers` has selected it. */
  def of(dataType: DataType): Option[FloatCopier] = dataType match {
    case VectorType => Some(OfVectors)
    case ArrayType(FloatType, _) => Some(OfFloats)
    case ArrayType(_: NumericType, _) => Some(OfDoubles)
    case _ => None
  }

  private object OfFloats extends FloatCopier {
    def apply(row: InternalRow, position: Int, block: Array[Float], at: Int, size: Int): Boolean = {
      val array = row.getArray(position)
      val isComplete = hasAllElements(array, size)
      if (isComplete) copyFloats(array, block, at, size)
      isComplete && allFinite(block, at, size)
    }
  }

  private object OfDoubles extends FloatCopier {
    def apply(row: InternalRow, position: Int, block: Array[Float], at: Int, size: Int): Boolean = {
      val array = row.getArray(position)
      hasAllElements(array, size) && copyDoubles(array, block, at, size)
    }
  }

  private object OfVectors extends FloatCopier {
    def apply(row: InternalRow, position: Int, block: Array[Float], at: Int, size: Int): Boolean = {
      val vector = new StoredVector(row, position)
      if (vector.isDense) vector.size == size && copyDoubles(vector.values, block, at, size)
      else vector.size == size && scatter(vector.indices, vector.values, block, at, size)
    }
  }

  private def hasAllElements(array: ArrayData, size: Int): Boolean =
    array.numElements() == size && (array match {
      // In this layout, the bits that mark nulls follow the 8 bytes of the length.
      case flat: UnsafeArrayData =>
        !BitSetMethods.anySet(flat.getBaseObject, flat.getBaseOffset + 8, (size + 63L) / 64)
      case _ =>
        var index = 0
        while (index < size && !array.isNullAt(index)) index += 1
        index == size
    })

  private def copyFloats(array: ArrayData, block: Array[Float], at: Int, size: Int): Unit =
    array match {
      case flat: UnsafeArrayData =>
        val from = flat.getBaseOffset + UnsafeArrayData.calculateHeaderPortionInBytes(size)
        val to = Platform.FLOAT_ARRAY_OFFSET + 4L * at
        Platform.copyMemory(flat.getBaseObject, from, block, to, 4L * size)
      case _ =>
        var index = 0
        while (index < size) {
          block(at + index) = array.getFloat(index)
          index += 1
        }
    }

  private def copyDoubles(array: ArrayData, block: Array[Float], at: Int, size: Int): Boolean = {
    var index = 0
    while (index < size) {
      block(at + index) = array.getDouble(index).toFloat
      index += 1
    }
    allFinite(block, at, size)
  }

  /** Declines a row with under 1 value in 32 set, because a sparse block multiplies that faster. */
  private def scatter(
      indices: ArrayData,
      values: ArrayData,
      block: Array[Float],
      at: Int,
      size: Int): Boolean = {
    val count = values.numElements()
    32L * count >= size && {
      java.util.Arrays.fill(block, at, at + size, 0f)
      var index = 0
      while (index < count && indices.getInt(index) < size) {
        block(at + indices.getInt(index)) = values.getDouble(index).toFloat
        index += 1
      }
      index == count && allFinite(block, at, size)
    }
  }

  /**
   * Tests two floats at a time without a branch. NaN and infinity have an exponent of all ones, and
   * only that carries into the sign bit when 1 is added to it.
   */
  private def allFinite(block: Array[Float], at: Int, size: Int): Boolean = {
    val start = Platform.FLOAT_ARRAY_OFFSET + 4L * at
    var carries = 0L
    var pair = 0
    while (pair < size / 2) {
      carries |= (Platform.getLong(block, start + 8L * pair) & 0x7f8000007f800000L) +
        0x0080000000800000L
      pair += 1
    }
    (carries & 0x8000000080000000L) == 0 && java.lang.Float.isFinite(block(at + size - 1))
  }
}

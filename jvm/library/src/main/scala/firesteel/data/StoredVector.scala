package firesteel.data

import org.apache.spark.ml.linalg.{Vector, Vectors}
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.{SpecializedGetters, UnsafeArrayData}
import org.apache.spark.sql.catalyst.util.ArrayData

/**
 * Reads the struct in which Spark stores an ML vector, from a row or from a columnar batch. Its
 * four fields are those of `VectorUDT`: the type (1 for dense), the size, the indices and the
 * values.
 */
private[firesteel] final class StoredVector(row: SpecializedGetters, position: Int) {
  private val struct: InternalRow = row.getStruct(position, 4)

  val isDense: Boolean = struct.getByte(0) == 1
  val values: ArrayData = struct.getArray(3)

  def size: Int = if (isDense) values.numElements() else struct.getInt(1)
  def indices: ArrayData = struct.getArray(2)

  /**
   * A batch's arrays are copied element by element, because early releases of Spark 3.5 ignore
   * dictionary encoding when they read one in bulk.
   */
  def toVector: Vector = {
    val numbers = values match {
      case inRow: UnsafeArrayData => inRow.toDoubleArray()
      case _ =>
        val copied = new Array[Double](values.numElements())
        java.util.Arrays.setAll(copied, (at: Int) => values.getDouble(at))
        copied
    }
    if (isDense) Vectors.dense(numbers)
    else {
      val stored = indices
      val places = new Array[Int](stored.numElements())
      java.util.Arrays.setAll(places, (at: Int) => stored.getInt(at))
      Vectors.sparse(size, places, numbers)
    }
  }
}

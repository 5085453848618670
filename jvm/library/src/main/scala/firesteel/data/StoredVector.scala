package firesteel.data

import org.apache.spark.ml.linalg.{Vector, Vectors}
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.SpecializedGetters
import org.apache.spark.sql.catalyst.util.ArrayData

/** The struct in which Spark stores a vector, in a row or in a columnar batch. */
private[firesteel] final class StoredVector(row: SpecializedGetters, position: Int) {
  private val struct: InternalRow = row.getStruct(position, 4)

  val isDense: Boolean = struct.getByte(0) == 1
  val values: ArrayData = struct.getArray(3)

  def size: Int = if (isDense) values.numElements() else struct.getInt(1)
  def indices: ArrayData = struct.getArray(2)

  /** By elements, since early Spark 3.5 reads a batch in bulk without its dictionary. */
  def toVector: Vector = {
    val numbers = new Array[Double](values.numElements())
    java.util.Arrays.setAll(numbers, (at: Int) => values.getDouble(at))
    if (isDense) Vectors.dense(numbers)
    else {
      val stored = indices
      val places = new Array[Int](stored.numElements())
      java.util.Arrays.setAll(places, (at: Int) => stored.getInt(at))
      Vectors.sparse(size, places, numbers)
    }
  }
}

package firesteel.tabular.statistics

import org.apache.spark.ml.linalg.SQLDataTypes.VectorType
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.types.DataType

import firesteel.data.{InvalidRow, StoredVector}

/**
 * Reads the numbers in one row of a table's column, after `kind.select` has converted that column.
 * NaN stands for a missing number.
 */
private[firesteel] final class NumbersReader(column: String, kind: NumberKind, dataType: DataType)
    extends Serializable {
  private val periods: Array[Double] = kind.periods.toArray
  private val isVector: Boolean = dataType == VectorType

  /**
   * The cell's numbers, or null if the cell is null. A time is followed by its phases, which are
   * its offsets within each of its cycles, such as the week and the year.
   */
  def apply(row: InternalRow, position: Int): Array[Double] =
    if (row.isNullAt(position)) null
    else if (!kind.isList) withPhases(row.getDouble(position))
    else if (isVector) {
      val vector = new StoredVector(row, position)
      checkSize(vector.size)
      vector.toVector.toArray
    } else {
      val array = row.getArray(position)
      val values = new Array[Double](checkSize(array.numElements()))
      for (at <- values.indices) {
        values(at) = if (array.isNullAt(at)) Double.NaN else array.getDouble(at)
      }
      values
    }

  /** A number, followed by its remainder after each period. */
  private def withPhases(value: Double): Array[Double] = {
    val values = new Array[Double](1 + periods.length)
    values(0) = value
    var at = 0
    while (at < periods.length) {
      values(at + 1) = value - periods(at) * math.floor(value / periods(at))
      at += 1
    }
    values
  }

  /** Returns `size`, or makes the row invalid if its list is too long. */
  private def checkSize(size: Int): Int = {
    InvalidRow.unless(
      size <= NumbersReader.MaxListSize,
      s"The column '$column' has $size numbers in a row, but a table's limit is " +
        s"${NumbersReader.MaxListSize}. Give it the columns that they were made from, or use " +
        "NetworkClassifier or NetworkRegressor, which take wide and sparse vectors.")
    size
  }
}

private[firesteel] object NumbersReader {
  val MaxListSize: Int = 4096

  /** Larger numbers, and infinity, count as this one. Its square is still finite. */
  val Largest: Double = 1e150

  def bounded(value: Double): Double = math.max(-Largest, math.min(Largest, value))
}

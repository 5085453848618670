package firesteel.data

import org.apache.spark.ml.linalg.Vector

import firesteel.nn.Precision
import firesteel.nn.tensors.Values

/** An error in the data of one row. With `handleInvalid` set to `skip`, the row is left out. */
private[firesteel] final class InvalidRow(cause: String) extends IllegalArgumentException(cause) {
  def inColumn(name: String): InvalidRow = new InvalidRow(s"In the column '$name': $cause")
}

private[firesteel] object InvalidRow {
  def unless(holds: Boolean, cause: => String): Unit = if (!holds) throw new InvalidRow(cause)

  /**
   * Returns the vector if all its values are finite once they are rounded to `precision`.
   *
   * @param role what the message calls a value, such as "feature"
   */
  def unlessFinite(
      vector: Vector,
      role: String,
      precision: Precision = Precision.Double): Vector = {
    def isFinite(value: Double): Boolean = Values.isFiniteIn(precision, value)
    val values = Blocks.storedValues(vector)
    var index = 0
    while (index < values.length && isFinite(values(index))) index += 1
    if (index < values.length) {
      val position = vector.toArray.indexWhere(!isFinite(_))
      throw new InvalidRow(notFinite(values(index), s"$role $position"))
    }
    vector
  }

  /** Whether a row's outputs, which are the `count` values at `from`, are all finite. */
  def hasFiniteOutputs(outputs: Array[Double], from: Int, count: Int): Boolean = {
    var at = from
    while (at < from + count && java.lang.Double.isFinite(outputs(at))) at += 1
    at == from + count
  }

  val Overflow: String =
    "The network's outputs for a row are NaN or infinite, because a layer overflowed. Scale the " +
      "features, set precision to double, or drop the row."

  private def notFinite(value: Double, place: String): String = {
    val fix =
      if (!java.lang.Double.isFinite(value)) "Impute it"
      else "That is too large for precision float. Scale it down, set precision to double"
    s"Vector values MUST NOT be NaN or Infinity, but got $value as $place. $fix, or drop the row."
  }

  /**
   * Runs `read`. If the row is invalid and `skip` is set, this returns the reason instead of
   * throwing.
   */
  def handled[A](skip: Boolean)(read: => A): Either[String, A] =
    try Right(read)
    catch { case invalid: InvalidRow if skip => Left(invalid.getMessage) }
}

/** How many rows `handleInvalid` left out, and the reason for the first of them. */
private[firesteel] final case class Skipped(rows: Long = 0, firstCause: String = "") {
  def add(later: Skipped): Skipped = if (rows == 0) later else copy(rows = rows + later.rows)
}

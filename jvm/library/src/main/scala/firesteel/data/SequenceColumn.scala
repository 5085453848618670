package firesteel.data

import org.apache.spark.ml.linalg.SQLDataTypes.VectorType
import org.apache.spark.ml.linalg.{Vector, Vectors}
import org.apache.spark.sql.catalyst.util.ArrayData
import org.apache.spark.sql.types.{ArrayType, FloatType, NumericType}

/**
 * Reads a column of sequences. A sequence is an array of steps, and each step is an array or a
 * vector with a value for each channel. A row becomes one vector with all its steps end to end.
 */
private[firesteel] object SequenceColumn {
  val Types: String = "array of numbers, of arrays of numbers or of vectors"

  /** An error message shows this many steps of a sequence, and this many values of a step. */
  private val Shown: Int = 4

  def isNested(found: ResolvedColumn): Boolean = found.dataType match {
    case ArrayType(ArrayType(_: NumericType, _) | VectorType, _) => true
    case _ => false
  }

  def source(found: ResolvedColumn, channels: Int): Source = {
    val (column, stepReader) = found.dataType match {
      // A cast would box every element.
      case ArrayType(ArrayType(FloatType, _), _) => (found.column, FloatSteps)
      case ArrayType(VectorType, _) => (found.column, VectorSteps)
      case _ => (found.column.cast("array<array<double>>"), DoubleSteps)
    }
    Source(
      column,
      (row, position) =>
        if (row.isNullAt(position)) null else read(row.getArray(position), stepReader, channels))
  }

  /** Checks that a row's `values` make a whole number of steps, and not too many. */
  def check(values: Vector, channels: Int, longest: Int): Unit = {
    def shown: String =
      listed(values.toArray.iterator.grouped(channels).map(step => listed(step.iterator)))
    InvalidRow.unless(values.size > 0, s"The sequence [] has no steps. $Fix")
    InvalidRow.unless(
      values.size % channels == 0,
      s"The sequence $shown has ${values.size} values, which are no whole steps of $channels. $Fix")
    InvalidRow.unless(
      values.size / channels <= longest,
      s"The sequence $shown has ${values.size / channels} steps, but the network takes up to $longest. Shorten the row, or set handleInvalid to skip.")
  }

  /** Formats the first few items for an error message. */
  def listed(items: Iterator[Any]): String = {
    val first = items.take(Shown + 1).toVector
    first.take(Shown).mkString("[", ", ", if (first.length > Shown) ", ...]" else "]")
  }

  private val Fix: String = "Drop the row, or set handleInvalid to skip."

  private sealed trait StepReader extends Serializable {

    /** Returns the values of one step, or null if any of them is null. */
    def values(steps: ArrayData, step: Int): Array[Double]
  }

  private sealed abstract class ArraySteps(floats: Boolean) extends StepReader {
    override def values(steps: ArrayData, step: Int): Array[Double] = {
      val array = steps.getArray(step)
      val stepValues = new Array[Double](array.numElements())
      var at = 0
      while (at < stepValues.length && !array.isNullAt(at)) {
        stepValues(at) = if (floats) array.getFloat(at).toDouble else array.getDouble(at)
        at += 1
      }
      if (at < stepValues.length) null else stepValues
    }
  }

  private object FloatSteps extends ArraySteps(floats = true)
  private object DoubleSteps extends ArraySteps(floats = false)

  private object VectorSteps extends StepReader {
    override def values(steps: ArrayData, step: Int): Array[Double] =
      new StoredVector(steps, step).toVector.toArray
  }

  private def read(steps: ArrayData, stepReader: StepReader, channels: Int): Vector = {
    val count = steps.numElements()
    def valuesOf(step: Int): Array[Double] =
      if (steps.isNullAt(step)) null else stepReader.values(steps, step)
    def refuse(step: Int, fault: String): Nothing = {
      val shown = listed(Iterator.range(0, count).map(at =>
        Option(valuesOf(at)).fold("null")(stepValues => listed(stepValues.iterator))))
      throw new InvalidRow(s"Step $step of the sequence $shown $fault. $Fix")
    }
    InvalidRow.unless(
      count.toLong * channels <= Int.MaxValue / 8,
      s"A sequence has $count steps of $channels values, which is too many. $Fix")
    val all = new Array[Double](count * channels)
    for (step <- 0 until count) {
      val stepValues = valuesOf(step)
      if (stepValues == null) refuse(step, "is null, or holds a null")
      if (stepValues.length != channels)
        refuse(step, s"has ${stepValues.length} values, but the network takes $channels in each")
      System.arraycopy(stepValues, 0, all, step * channels, channels)
    }
    Vectors.dense(all)
  }
}

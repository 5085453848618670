package firesteel.data

import org.apache.spark.ml.linalg.SQLDataTypes.VectorType
import org.apache.spark.ml.linalg.{Vector, Vectors}
import org.apache.spark.sql.catalyst.util.ArrayData
import org.apache.spark.sql.types.{ArrayType, FloatType, NumericType}

/**
 * Reads a column of steps, each an array or a vector of channels, as one vector of all their
 * values.
 */
private[firesteel] object SequenceColumn {
  val Types: String = "array of numbers, of arrays of numbers or of vectors"

  /** How much of a row a message shows. */
  private val Shown: Int = 4

  def isNested(found: ResolvedColumn): Boolean = found.dataType match {
    case ArrayType(ArrayType(_: NumericType, _) | VectorType, _) => true
    case _ => false
  }

  def source(found: ResolvedColumn, channels: Int): Source = {
    val (column, kind) = found.dataType match {
      // A cast would box every element.
      case ArrayType(ArrayType(FloatType, _), _) => (found.column, Floats)
      case ArrayType(VectorType, _) => (found.column, Vectorised)
      case _ => (found.column.cast("array<array<double>>"), Doubles)
    }
    Source(
      column,
      (row, position) =>
        if (row.isNullAt(position)) null else read(row.getArray(position), kind, channels))
  }

  /** For all of a row's values, end to end. */
  def check(values: Vector, channels: Int, longest: Int): Unit = {
    def shown: String =
      listed(values.toArray.iterator.grouped(channels).map(step => listed(step.iterator)))
    InvalidRow.unless(values.size > 0, s"The sequence [] has no steps. $Mend")
    InvalidRow.unless(
      values.size % channels == 0,
      s"The sequence $shown has ${values.size} values, which are no whole steps of $channels. $Mend")
    InvalidRow.unless(
      values.size / channels <= longest,
      s"The sequence $shown has ${values.size / channels} steps, but the network takes up to $longest. Shorten the row, or set handleInvalid to skip.")
  }

  def listed(items: Iterator[Any]): String = {
    val first = items.take(Shown + 1).toVector
    first.take(Shown).mkString("[", ", ", if (first.length > Shown) ", ...]" else "]")
  }

  private val Mend: String = "Drop the row, or set handleInvalid to skip."

  private sealed trait Kind extends Serializable {

    /** Null if one of its values is. */
    def values(steps: ArrayData, step: Int): Array[Double]
  }

  private sealed abstract class InArrays(floats: Boolean) extends Kind {
    override def values(steps: ArrayData, step: Int): Array[Double] = {
      val array = steps.getArray(step)
      val own = new Array[Double](array.numElements())
      var at = 0
      while (at < own.length && !array.isNullAt(at)) {
        own(at) = if (floats) array.getFloat(at).toDouble else array.getDouble(at)
        at += 1
      }
      if (at < own.length) null else own
    }
  }

  private object Floats extends InArrays(floats = true)
  private object Doubles extends InArrays(floats = false)

  private object Vectorised extends Kind {
    override def values(steps: ArrayData, step: Int): Array[Double] =
      new StoredVector(steps, step).toVector.toArray
  }

  private def read(steps: ArrayData, kind: Kind, channels: Int): Vector = {
    val count = steps.numElements()
    def valuesOf(step: Int): Array[Double] =
      if (steps.isNullAt(step)) null else kind.values(steps, step)
    def refuse(step: Int, fault: String): Nothing = {
      val shown = listed(Iterator.range(0, count).map(at =>
        Option(valuesOf(at)).fold("null")(own => listed(own.iterator))))
      throw new InvalidRow(s"Step $step of the sequence $shown $fault. $Mend")
    }
    InvalidRow.unless(
      count.toLong * channels <= Int.MaxValue / 8,
      s"A sequence has $count steps of $channels values, which is too many. $Mend")
    val all = new Array[Double](count * channels)
    for (step <- 0 until count) {
      val own = valuesOf(step)
      if (own == null) refuse(step, "is null, or holds a null")
      if (own.length != channels)
        refuse(step, s"has ${own.length} values, but the network takes $channels in each")
      System.arraycopy(own, 0, all, step * channels, channels)
    }
    Vectors.dense(all)
  }
}

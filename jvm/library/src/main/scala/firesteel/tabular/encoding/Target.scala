package firesteel.tabular

import org.apache.spark.ml.linalg.{Vector, Vectors}
import org.apache.spark.sql.catalyst.expressions.{Cast, Literal}
import org.apache.spark.sql.catalyst.CatalystTypeConverters
import org.apache.spark.sql.types.{ArrayType, DataType}

import firesteel.data.{InvalidRow, Reader, ResolvedColumn, Source}

/** What a table's label was found to be, and how it reaches the loss. */
private[firesteel] sealed trait Target extends Serializable {

  /** It gives what the loss takes as a row's target. */
  def source(label: ResolvedColumn): Source
}

private[firesteel] sealed trait ClassTarget extends Target {

  /** The label's own. */
  def dataType: DataType

  /** How common each class or label was. */
  def shares: IndexedSeq[Double]

  /** Turns a decision into a value of `dataType`. */
  def labelOf: Array[Double] => Any
}

/** One class for each row. `names` are the classes as `kind` reads them, in their own order. */
private[firesteel] final case class Classes(
    kind: CategoryKind,
    dataType: DataType,
    names: IndexedSeq[String],
    shares: IndexedSeq[Double])
    extends ClassTarget {

  /** In the label's own type. */
  def labels: IndexedSeq[Any] = names.map(Target.typed(_, dataType))

  override def labelOf: Array[Double] => Any = {
    val all = labels
    decision => all(decision(0).toInt)
  }

  override def source(label: ResolvedColumn): Source = {
    val column = label.name
    val indexOf = names.zipWithIndex.toMap
    val reader: Reader = (row, position) => {
      InvalidRow.unless(!row.isNullAt(position), Target.missing(column))
      val name = row.getUTF8String(position).toString
      InvalidRow.unless(
        indexOf.contains(name),
        s"The labelCol '$column' has the class '$name', which training did not see. Drop its rows.")
      Vectors.dense(indexOf(name).toDouble)
    }
    Source(kind.select(label), reader)
  }
}

/** Several labels for each row, each 0 or 1. */
private[firesteel] final case class Flags(
    dataType: DataType,
    shares: IndexedSeq[Double],
    names: Seq[String] = Nil)
    extends ClassTarget {
  override def labelOf: Array[Double] => Any = dataType match {
    case ArrayType(element, _) =>
      val both = Seq("0", "1").map(Target.typed(_, element))
      decision => decision.toSeq.map(flag => both(flag.toInt))
    case _ => decision => Vectors.dense(decision)
  }

  override def source(label: ResolvedColumn): Source =
    Target.numbers(label, ColumnKind.NumberList, shares.length)
}

/** The least and greatest of one target, and what makes it a standard score. */
private[firesteel] final case class Quantity(
    mean: Double,
    deviation: Double,
    least: Double,
    greatest: Double) {
  def standard(value: Double): Double = (value - mean) / deviation

  /** As a tree's, a prediction stays among the labels that were seen. */
  def restored(output: Double): Double =
    math.max(least, math.min(greatest, mean + deviation * output))
}

/** One number for each row, or a list of several. Each also has quantiles at the `levels`. */
private[firesteel] final case class Quantities(
    isList: Boolean,
    each: IndexedSeq[Quantity],
    levels: Seq[Double])
    extends Target {

  /** In the label's own unit. */
  def unscaled(label: ResolvedColumn): Source =
    Target.numbers(label, if (isList) ColumnKind.NumberList else ColumnKind.Number, each.length)

  override def source(label: ResolvedColumn): Source = unscaled(label).map(standard)

  private def standard(label: Vector): Vector =
    Vectors.dense(Array.tabulate(each.length)(at => each(at).standard(label(at))))
}

private[firesteel] object Target {
  def missing(column: String): String =
    s"The labelCol '$column' is null, NaN or infinite in some rows. Drop those rows, or set " +
      "handleInvalid to skip."

  private[tabular] def typed(text: String, dataType: DataType): Any =
    CatalystTypeConverters.convertToScala(Cast(Literal(text), dataType).eval(), dataType)

  private[tabular] def numbers(label: ResolvedColumn, kind: NumberKind, size: Int): Source = {
    val column = label.name
    val read = new NumbersReader(column, kind, label.dataType)
    val reader: Reader = (row, position) => {
      val values = read(row, position)
      InvalidRow.unless(values != null && values.forall(java.lang.Double.isFinite), missing(column))
      InvalidRow.unless(
        values.length == size,
        s"The labelCol '$column' has ${values.length} values in a row, but the model has $size. " +
          "Give each row as many.")
      Vectors.dense(values)
    }
    Source(kind.select(label), reader)
  }
}

package firesteel.tabular.encoding

import com.fasterxml.jackson.annotation.JsonProperty
import org.apache.spark.ml.linalg.Vectors
import org.apache.spark.sql.catalyst.expressions.{Cast, Literal}
import org.apache.spark.sql.catalyst.CatalystTypeConverters
import org.apache.spark.sql.types.{ArrayType, DataType}

import firesteel.data.{InvalidRow, Reader, ResolvedColumn, Source}
import firesteel.tabular.statistics.{
  CategoryKind,
  ClassSurvey,
  ColumnKind,
  NumberKind,
  NumbersReader
}

/** Describes a model's label as training found it, and reads that label from a row. */
private[firesteel] sealed trait Target extends Serializable {

  /** Reads a row's class index, its 0 or 1 for each label, or its numbers in their own unit. */
  def source(label: ResolvedColumn): Source
}

/** The label of a classifier. */
private[firesteel] sealed trait ClassTarget extends Target {

  /** The Spark type of the label column. */
  def dataType: DataType

  /** The share of the training rows that had each class or label. */
  def shares: IndexedSeq[Double]

  /** Whether the classes are whole numbers that stand for themselves in `prediction`. */
  def predictsNumbers: Boolean = false

  /** Turns a decision into a value of `dataType`. */
  def labelOf: Array[Double] => Any

  /**
   * Picks a param's value for each class. The user may give one for each class, or one for each
   * position of `probability`.
   */
  def perClass(values: Seq[Double]): Seq[Double] = values
}

/**
 * A label with one class for each row. `names` are the sorted classes, as the strings that `kind`
 * reads.
 */
private[firesteel] final case class Classes(
    kind: CategoryKind,
    dataType: DataType,
    names: IndexedSeq[String],
    shares: IndexedSeq[Double],
    override val predictsNumbers: Boolean = false)
    extends ClassTarget {

  /** The value of the `prediction` column for each class. */
  def predictions: IndexedSeq[Double] =
    if (predictsNumbers) names.map(_.toDouble) else names.indices.map(_.toDouble)

  /** Whether `prediction` is an index into `probability`. */
  def isIndexed: Boolean =
    predictions.forall(number => number >= 0 && number < ClassSurvey.MaxClasses)

  /** Where each class lies in `probability`. A number that was no class leaves a gap. */
  def positions: IndexedSeq[Int] = if (isIndexed) predictions.map(_.toInt) else names.indices

  /** The name at each position of `probability`. */
  def listed: IndexedSeq[String] =
    if (positions == names.indices) names else (0 to positions.last).map(_.toString)

  /** The `listed` names, in the label's own type. */
  def labels: IndexedSeq[Any] = listed.map(Target.typed(_, dataType))

  override def perClass(values: Seq[Double]): Seq[Double] =
    if (values.length == listed.length) positions.map(values) else values

  override def labelOf: Array[Double] => Any = {
    val all = names.map(Target.typed(_, dataType))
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

/**
 * A label of multi-label classification: a list with a 0 or a 1 for each label.
 *
 * @param names the labels' names, which only a published model has
 */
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

/**
 * One target of a regressor, which is one number of its label, and the transforms between its
 * values and the network's scores. A label is detrended once its [[Trend]] is taken out.
 *
 * @param mean with `deviation`, standardises a detrended label for `squaredError`
 * @param least the least label in training, as `greatest` is the greatest
 * @param warp transforms a detrended label for the losses of the median and of other quantiles
 * @param drift widens the quantiles outside the period of training
 */
private[firesteel] final case class Quantity(
    mean: Double,
    deviation: Double,
    least: Double,
    greatest: Double,
    warp: Option[Warp] = None,
    trend: Trend = Trend.Flat,
    drift: Option[Drift] = None) {
  // Each pair of methods goes from a detrended label to a score of the network, and back.
  def standard(detrended: Double): Double = (detrended - mean) / deviation
  def fromStandard(score: Double): Double = mean + deviation * score

  def warped(detrended: Double): Double = warp.fold(standard(detrended))(_(detrended))
  def fromWarped(score: Double): Double = warp.fold(fromStandard(score))(_.inverse(score))

  /**
   * Adds the trend back to a `detrended` value. Where no trend applies, the result stays within the
   * range of the training labels.
   *
   * @param deviations how many standard errors of the trend to add, as a quantile needs
   */
  def restored(detrended: Double, at: TrendValue, deviations: Double = 0): Double = {
    val value = trend.restored(detrended, at.level)
    if (at.spread == 0 && !trend.hasLevel) math.max(least, math.min(greatest, value))
    else trend.continued(value, at.beyond + deviations * at.spread)
  }
}

/**
 * The label of a regressor: one number for each row, or a list of several.
 *
 * @param levels the probabilities of the quantiles that are predicted for each target
 * @param isPointWarped whether the prediction itself is learned as a warped score, as a median is
 */
private[firesteel] final case class Quantities(
    isList: Boolean,
    @JsonProperty("quantities") each: IndexedSeq[Quantity],
    levels: Seq[Double],
    isPointWarped: Boolean = false)
    extends Target {

  /** This label with the drift that calibration has found for each target. */
  def withDrifts(drifts: Seq[Option[Drift]]): Quantities =
    copy(each = each.zip(drifts).map { case (quantity, drift) => quantity.copy(drift = drift) })

  override def source(label: ResolvedColumn): Source =
    Target.numbers(label, if (isList) ColumnKind.NumberList else ColumnKind.Number, each.length)
}

private[firesteel] object Target {

  /** The error message for a row without a label. */
  def missing(column: String): String =
    s"The labelCol '$column' is null, NaN or infinite in some rows. Drop those rows, or set " +
      "handleInvalid to skip."

  /** Converts a class's name back to a value of the label's type. */
  private[tabular] def typed(text: String, dataType: DataType): Any =
    CatalystTypeConverters.convertToScala(Cast(Literal(text), dataType).eval(), dataType)

  /** Reads a label of `size` numbers. A row with another size or a missing number is invalid. */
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

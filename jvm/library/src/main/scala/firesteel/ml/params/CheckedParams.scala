package firesteel.ml.params

import org.apache.spark.ml.param._

// Subclasses of Spark's params whose error for an invalid value says which values are allowed.

/** A string that must be one of `choices`. */
private[firesteel] final class ChoiceParam(
    parent: Params,
    name: String,
    doc: String,
    choices: String*)
    extends Param[String](parent, name, doc, (value: String) => choices.contains(value))
    with FiresteelParam[String] {
  override protected def allowed: String = choices.mkString("It must be one of '", "', '", "'.")
}

/** An integer from `least` to `most`, both included. */
private[firesteel] final class CountParam(
    parent: Params,
    name: String,
    doc: String,
    least: Int,
    most: Int = Int.MaxValue)
    extends IntParam(parent, name, doc, (value: Int) => value >= least && value <= most)
    with FiresteelParam[Int] {
  override protected def allowed: String =
    if (most == Int.MaxValue) s"It must be $least or more."
    else s"It must be from $least to $most."
}

/** A double within a [[NumberRange]]. */
private[firesteel] final class NumberParam(
    parent: Params,
    name: String,
    doc: String,
    range: NumberRange)
    extends DoubleParam(parent, name, doc, range.holds)
    with FiresteelParam[Double] {
  override protected def allowed: String = s"It must be ${range.words}."
}

/** A range of numbers, with its description for error messages. */
private[firesteel] final case class NumberRange(words: String, holds: Double => Boolean)

private[firesteel] object NumberRange {
  val Positive: NumberRange = NumberRange("above 0", _ > 0)
  val NotNegative: NumberRange = NumberRange("0 or more", _ >= 0)
  val Share: NumberRange = NumberRange("from 0 to 1", ParamValidators.inRange(0, 1))
  val UnderOne: NumberRange =
    NumberRange("from 0 to under 1", ParamValidators.inRange(0, 1, true, false))
}

/** An array of integers. An error repeats `doc`, which must say what `valid` accepts. */
private[firesteel] final class SizesParam(
    parent: Params,
    name: String,
    doc: String,
    valid: Array[Int] => Boolean)
    extends IntArrayParam(parent, name, doc, valid)
    with FiresteelParam[Array[Int]]

/** An array of doubles. An error repeats `doc`, which must say what `valid` accepts. */
private[firesteel] final class NumbersParam(
    parent: Params,
    name: String,
    doc: String,
    valid: Array[Double] => Boolean)
    extends DoubleArrayParam(parent, name, doc, valid)
    with FiresteelParam[Array[Double]]

/** An array of strings. An error repeats `doc`, which must say what `valid` accepts. */
private[firesteel] final class NamesParam(
    parent: Params,
    name: String,
    doc: String,
    valid: Array[String] => Boolean)
    extends StringArrayParam(parent, name, doc, valid)
    with FiresteelParam[Array[String]]

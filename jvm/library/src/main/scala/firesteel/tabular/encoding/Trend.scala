package firesteel.tabular.encoding

import com.fasterxml.jackson.annotation.JsonIgnoreProperties

/**
 * How a target follows one number, whose training range is scaled to run from 0 to 1.
 *
 * @param inside the slope that is taken out of the label before the network sees it
 * @param below the slope before the range
 * @param above the slope after it
 * @param uncertainty the standard error of those two
 * @param byCategory what a row's categories add to the slopes
 */
private[firesteel] final case class Slopes(
    inside: Double = 0,
    below: Double = 0,
    above: Double = 0,
    uncertainty: Double = 0,
    byCategory: IndexedSeq[CategorySlopes] = Vector.empty)

/**
 * The slopes that one column's categories add, such as each shop's own growth.
 *
 * @param input where the trend input holds the row's slot
 * @param offsets the added slope for each slot. It is 0 for slot 0, that of new categories.
 * @param errors the standard error of each offset
 * @param isInside whether the offsets also apply within the number's range, and not only beyond it
 */
private[firesteel] final case class CategorySlopes(
    input: Int,
    offsets: Array[Double],
    errors: Array[Double],
    isInside: Boolean)

/**
 * What a [[Trend]] gives for one row.
 *
 * @param level its value within the training ranges
 * @param beyond what it adds where the row lies outside those ranges
 * @param spread the standard error of `beyond`
 */
private[firesteel] final case class TrendValue(level: Double, beyond: Double, spread: Double)

/**
 * The linear part of a regression model. The network's output is flat outside the range of its
 * training rows, and the trend carries the prediction on from there.
 *
 * It reads the trend input, which [[TableEncoding]] builds. That holds numbers, scaled so that
 * their training range is 0 to 1, and the slots (indices) of categories that have slopes of their
 * own.
 *
 * @param isRelative whether it multiplies the prediction, so that slopes are those of a logarithm
 * @param slopes one for each value of the trend input. Those of a category's slot are all 0.
 * @param floor the least possible label, such as 0 for counts
 * @param ceiling the greatest possible label
 */
@JsonIgnoreProperties(value = Array("hasLevel"), allowGetters = true)
private[firesteel] final case class Trend(
    isRelative: Boolean,
    slopes: IndexedSeq[Slopes],
    floor: Double = -Double.MaxValue,
    ceiling: Double = Double.MaxValue) {

  /** Whether anything is taken out of the label before the network sees it. */
  val hasLevel: Boolean =
    slopes.exists(slope => slope.inside != 0 || slope.byCategory.exists(_.isInside))

  /** Evaluates the trend for a row whose trend input lies in `values`, from `start` on. */
  def at(values: Array[Double], start: Int): TrendValue = {
    var level, beyond, variance = 0.0
    var index = 0
    while (index < slopes.length) {
      val slope = slopes(index)
      val place = math.max(0.0, math.min(1.0, values(start + index)))
      val distance = values(start + index) - place
      // The level is 0 at the end of the range, so a detrended label is as the latest rows have it.
      level += slope.inside * (place - 1)
      beyond += distance * (if (distance < 0) slope.below else slope.above)
      variance += distance * slope.uncertainty * distance * slope.uncertainty
      var column = 0
      while (column < slope.byCategory.length) {
        val added = slope.byCategory(column)
        val slot = values(start + added.input).toInt
        if (added.isInside) level += added.offsets(slot) * (place - 1)
        beyond += distance * added.offsets(slot)
        variance += distance * added.errors(slot) * distance * added.errors(slot)
        column += 1
      }
      index += 1
    }
    TrendValue(level, beyond, math.sqrt(variance))
  }

  /** Takes the trend's `level` out of a label. `restored` puts it back. */
  def removed(label: Double, level: Double): Double =
    if (isRelative) label / math.exp(level) else label - level

  def restored(detrended: Double, level: Double): Double =
    if (isRelative) detrended * math.exp(level) else detrended + level

  /** Applies `beyond`. Relative growth stays linear, and relative decline stays above 0. */
  def continued(value: Double, beyond: Double): Double = limited(
    if (!isRelative) value + beyond
    else math.max(value, 0.0) * (if (beyond > 0) 1 + beyond else 1 / (1 - beyond)))

  /**
   * Cuts the trend off where the `detrended` prediction meets the floor or the ceiling. Otherwise
   * it would push the whole interval against that limit, and leave it no width.
   */
  def stopped(at: TrendValue, detrended: Double): TrendValue =
    if (isRelative) at
    else {
      val value = limited(detrended + at.level)
      at.copy(beyond = limited(value + at.beyond) - value)
    }

  /** Clamps a value between the floor and the ceiling. */
  private def limited(value: Double): Double = math.max(floor, math.min(ceiling, value))
}

private[firesteel] object Trend {
  val Flat: Trend = Trend(isRelative = false, Vector.empty)
}

/**
 * How much wider a target's intervals get outside the period of training, because the label drifts.
 * At a distance d from that period, a quantile's score moves by `width` × d^`power` times its
 * level's normal score.
 *
 * @param input where the trend input holds the row's time
 * @param power 0.5 for a label that wanders ever further, and 0 for one that stays near its level
 */
private[firesteel] final case class Drift(input: Int, width: Double, power: Double) {

  /** The widening for a row whose trend input lies in `values`, from `start` on. */
  def at(values: Array[Double], start: Int): Double = {
    // The period of training runs from 0 to 1, so this is above 0 only outside it.
    val distance = math.abs(values(start + input) - 0.5) - 0.5
    if (distance > 0) width * math.pow(distance, power) else 0
  }
}

package firesteel.tabular.encoding

/**
 * How a target follows one number, whose training range runs from 0 to 1.
 *
 * @param inside the slope that is taken out of the label before the network sees it
 * @param below the slope before the range
 * @param above the slope after it
 * @param uncertainty by how much those two may be wrong, as a standard deviation
 */
private[firesteel] final case class Slopes(
    inside: Double = 0,
    below: Double = 0,
    above: Double = 0,
    uncertainty: Double = 0)

/**
 * What a [[Trend]] says of one row.
 *
 * @param level within the training ranges
 * @param beyond what leaving them adds
 * @param spread the standard deviation of that
 */
private[firesteel] final case class TrendValue(level: Double, beyond: Double, spread: Double)

/**
 * The linear part of a model, which goes on where the network stays flat.
 *
 * @param isRelative whether it multiplies the prediction, so that slopes are those of a logarithm
 * @param slopes one for each value of the network's trend input
 * @param floor with `ceiling`, what no label can pass, as a count cannot pass 0
 */
private[firesteel] final case class Trend(
    isRelative: Boolean,
    slopes: IndexedSeq[Slopes],
    floor: Double = -Double.MaxValue,
    ceiling: Double = Double.MaxValue) {
  val hasLevel: Boolean = slopes.exists(_.inside != 0)

  /** The trend input lies in `values` from `start` on. */
  def at(values: Array[Double], start: Int): TrendValue = {
    var level, beyond, variance = 0.0
    var index = 0
    while (index < slopes.length) {
      val slope = slopes(index)
      val place = math.max(0.0, math.min(1.0, values(start + index)))
      val distance = values(start + index) - place
      level += slope.inside * (place - 1)
      beyond += distance * (if (distance < 0) slope.below else slope.above)
      variance += distance * slope.uncertainty * distance * slope.uncertainty
      index += 1
    }
    TrendValue(level, beyond, math.sqrt(variance))
  }

  def removed(label: Double, level: Double): Double =
    if (isRelative) label / math.exp(level) else label - level

  def restored(detrended: Double, level: Double): Double =
    if (isRelative) detrended * math.exp(level) else detrended + level

  /** Relative growth stays linear and relative decline stays positive, however far they go. */
  def continued(value: Double, beyond: Double): Double = limited(
    if (!isRelative) value + beyond
    else math.max(value, 0.0) * (if (beyond > 0) 1 + beyond else 1 / (1 - beyond)))

  /** It ends where the `detrended` prediction meets a limit, so that intervals keep their width. */
  def stopped(at: TrendValue, detrended: Double): TrendValue =
    if (isRelative) at
    else {
      val value = limited(detrended + at.level)
      at.copy(beyond = limited(value + at.beyond) - value)
    }

  private def limited(value: Double): Double = math.max(floor, math.min(ceiling, value))
}

private[firesteel] object Trend {
  val Flat: Trend = Trend(isRelative = false, Vector.empty)
}

package firesteel.tabular.encoding

import org.apache.commons.math3.util.FastMath.asinh

import firesteel.tabular.statistics.{Buckets, NumbersReader}

/**
 * A robust transform of a label: the inverse hyperbolic sine, which is linear within `width` of
 * `origin` and logarithmic beyond, followed by standardisation. It is monotonic, so it keeps
 * medians and other quantiles, while outliers and skew can no longer dominate their loss.
 */
private[firesteel] final case class Warp(
    origin: Double,
    width: Double,
    mean: Double,
    deviation: Double) {
  import Warp._

  /** The score of a label. */
  def apply(label: Double): Double =
    bounded((asinh(NumbersReader.bounded((label - origin) / width)) - mean) / deviation, MaxScore)

  /** The label that has this score. */
  def inverse(score: Double): Double =
    origin + width * math.sinh(bounded(mean + deviation * bounded(score, MaxScore), MaxExponent))
}

private[firesteel] object Warp {

  /** Scores and the argument of `sinh` are clamped, so that an extreme value stays finite. */
  private val MaxScore: Double = 1e4
  private val MaxExponent: Double = 300

  /** A curved transform must raise the mean log likelihood by this much to beat a straight one. */
  private val MinGain: Double = 0.1

  /**
   * Chooses the transform that makes the labels most nearly normal. The lowest and the highest
   * hundredth of them play no part.
   *
   * @param leastRange a range of labels below this is taken for rounding error
   */
  def of(labels: Buckets, leastRange: Double): Warp = {
    val weights = labels.counts.map(_.toDouble)
    // In a small table, a hundredth may be the one outlier.
    val margin = (2.5 / labels.total.toDouble).max(0.01).min(0.25)
    // 99 evenly spaced quantiles stand for the labels.
    val points = labels.at(weights, Array.tabulate(99)(margin + _ * (1 - 2 * margin) / 98))
    val (median, range) = (points(49), points.last - points.head)
    if (range <= leastRange) {
      Warp(median, Seq(leastRange, labels.deviation, 1.0).find(_ > 0).get, mean = 0, deviation = 1)
    } else {
      // The candidates bend around 0 or around the median, at widths that grow fourfold.
      val curved = for {
        origin <- Seq(0.0, median)
        distances = points.map(point => (point - origin).abs).filter(_ > 0)
        width <- Iterator.iterate(distances.min.max(1e-12 * range))(_ * 4).takeWhile(_ < range)
      } yield standardising(points, origin, width)
      val straight = standardising(points, median, 4 * range)
      val best = (straight +: curved).maxBy(likelihood(points))
      if (likelihood(points)(best) > likelihood(points)(straight) + MinGain) best else straight
    }
  }

  /** The transform with this `origin` and `width` that gives `points` a mean of 0 and a deviation of 1. */
  private def standardising(points: Array[Double], origin: Double, width: Double): Warp = {
    val scores = points.map(point => asinh((point - origin) / width))
    val mean = scores.sum / scores.length
    val variance = scores.map(score => (score - mean) * (score - mean)).sum / scores.length
    Warp(origin, width, mean, math.sqrt(variance))
  }

  /**
   * The mean logarithm of the transform's slope. The scores are standardised, so this is the only
   * part of their normal log likelihood that differs between transforms.
   */
  private def likelihood(points: Array[Double])(warp: Warp): Double =
    -points.map { point =>
      math.log(warp.deviation * math.hypot(warp.width, point - warp.origin))
    }.sum / points.length

  private def bounded(value: Double, limit: Double): Double =
    math.max(-limit, math.min(limit, value))
}

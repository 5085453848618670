package firesteel.tabular.encoding

import java.util.Arrays

import com.fasterxml.jackson.annotation.JsonIgnore

import firesteel.tabular.statistics.{Buckets, NumbersReader}

/**
 * The two ways in which the network sees a number: by its scaled size, and by its place, which is
 * its rank among the training rows.
 *
 * @param spread the interquartile range or, where that is 0, the whole range
 * @param knots rising values whose places are evenly spaced from 0 to 1. There are none if the
 *   number is not embedded.
 */
private[firesteel] final case class NumberScale(
    median: Double,
    spread: Double,
    knots: Array[Double]) {
  @JsonIgnore
  def isEmbedded: Boolean = knots.nonEmpty

  /** The distance from the median in units of `spread`, squashed smoothly to stay within ±3. */
  def size(value: Double): Double = {
    val distance = NumbersReader.bounded((value - median) / spread)
    distance / math.sqrt(1 + distance * distance / 9)
  }

  /** The value's rank from 0 to 1, interpolated between the knots. */
  def place(value: Double): Double = {
    val last = knots.length - 1
    if (value <= knots(0)) 0.0
    else if (value >= knots(last)) 1.0
    else {
      val found = Arrays.binarySearch(knots, value)
      // For a value that is no knot, the search encodes the index of the next knot above.
      val below = if (found >= 0) found else -found - 2
      (below + (value - knots(below)) / (knots(below + 1) - knots(below))) / last
    }
  }
}

/** The least and greatest training value of a number that a [[Trend]] follows. */
private[firesteel] final case class NumberRange(least: Double, greatest: Double) {
  def nearest(value: Double): Double = math.max(least, math.min(greatest, value))

  /**
   * Scales the range to run from 0 to 1. The result stops ten ranges away, where a value is most
   * likely an error.
   */
  def place(value: Double): Double =
    math.max(-10.0, math.min(11.0, (value - least) / (greatest - least)))
}

private[firesteel] object NumberRange {
  def of(buckets: Buckets): NumberRange = NumberRange(buckets.least, buckets.greatest)
}

private[firesteel] object NumberScale {

  /** The scale of a number with this distribution, or None if it is constant. */
  def of(buckets: Buckets, maxKnots: Int): Option[NumberScale] =
    if (!buckets.varies) None
    else {
      val quartiles = buckets.quantile(0.75) - buckets.quantile(0.25)
      val spread = if (quartiles > 0) quartiles else buckets.greatest - buckets.least
      val knots = if (maxKnots == 0) Array.emptyDoubleArray else knotsOf(buckets, maxKnots)
      // Between two values, a place tells no more than a size.
      val kept = if (knots.length > 2) knots else Array.emptyDoubleArray
      Some(NumberScale(buckets.quantile(0.5), spread, kept))
    }

  /**
   * The quantiles that serve as knots. A value that many rows share counts for less, so that it
   * leaves knots for the other values.
   */
  private def knotsOf(buckets: Buckets, count: Int): Array[Double] = {
    // While there are few enough distinct values, each of them is a knot.
    val ends = (buckets.lows ++ buckets.highs).distinct
    if (ends.length <= count) ends.sorted(Rising)
    else {
      val weights = Array.tabulate(buckets.size) { at =>
        val rows = buckets.counts(at).toDouble
        if (buckets.lows(at) == buckets.highs(at)) math.sqrt(rows) else rows
      }
      buckets.at(weights, Array.tabulate(count)(_ / (count - 1.0))).distinct
    }
  }

  private val Rising: Ordering[Double] = Ordering.fromLessThan(_ < _)
}

package firesteel.tabular.encoding

import scala.collection.mutable

import org.apache.commons.math3.linear.{ArrayRealVector, MatrixUtils, SingularValueDecomposition}
import org.apache.commons.math3.stat.StatUtils

import firesteel.tabular.statistics.RowGroups

/**
 * Tells a season from a trend when the rows hold fewer than two of its cycles. The network could
 * then learn the season as a curve in time, which stays flat in a forecast.
 *
 * This class fits the label over time by a line, alone or with sine waves, and tests whether the
 * fit leaves any pattern. [[TrendFit]] acts on the three possible outcomes:
 *
 *   - A line alone fits. The network is not shown the position in the cycle, since with both it
 *     learns effects that cancel only in training.
 *   - A line and waves fit. The line becomes the trend, and the network is shown only the position
 *     in the cycle.
 *   - Neither fits. The network is shown both the time and that position.
 *
 * @param places each row's time, from 0 to 1
 * @param targets what the other columns leave of each row's label
 * @param categories groupings of the rows, such as by shop. A fit must leave no pattern over time
 *   within their groups either.
 */
private[encoding] final class ShortSeason(
    places: Array[Double],
    targets: Array[Double],
    categories: Seq[RowGroups]) {
  import ShortSeason._

  /** The terms of a cubic in time. The first two are those of a line. */
  private val powers: Seq[Array[Double]] =
    (0 to 3).map(power => places.map(place => math.pow(place - 0.5, power.toDouble)))

  private val stretches: RowGroups = cutInto(Stretches)
  private val stretchesOfCategories = categories.map(_.splitBy(cutInto(StretchesPerCategory)))

  /** Whether a line explains the targets, so that there is no season. */
  def isAbsent: Boolean = new Fit(powers.take(2)).leavesOnlyNoise

  /**
   * The trend beside a season, or None if the two do not explain the targets.
   *
   * @param period the season's length, as a share of the rows' range of times
   */
  def trend(period: Double): Option[Slopes] = {
    val fits = mutable.Map.empty[Int, Fit]
    def withWaves(count: Int): Fit =
      fits.getOrElseUpdate(count, new Fit(powers.take(2) ++ Harmonic.waves(places, period, count)))
    // A sharp peak needs a wave for every two stretches of the cycle. The 0.1 allows for months
    // of unequal length.
    val mostWaves =
      if (period > 1 / CyclesForPeaks) 0
      else ((stretches.count - 1) * period / 2 + 0.1).toInt.min(MaxWaves)
    // Within one cycle, a line and a few waves can also mimic growth that merely bends.
    def beatsCubic(fit: Fit): Boolean =
      new Fit(powers).squares > fit.squares * (1 + MinGainOverCubic / targets.length)
    (1 to mostWaves).iterator
      .map(withWaves)
      .find(_.leavesOnlyNoise)
      .orElse(SmoothWaves.iterator.map(withWaves).find(_.leavesNoShape))
      .filter(beatsCubic)
      .map { fit =>
        val slope = if (fit.slope.abs > MinSlopeErrors * fit.slopeError) fit.slope else 0
        Slopes(slope, slope, slope, uncertainty = fit.slopeError)
      }
  }

  /** Groups the rows into `count` stretches of time of equal length. */
  private def cutInto(count: Int): RowGroups =
    RowGroups.of(places.map(place => math.floor(place * count)))

  /** A least-squares fit of the targets. The `basis` starts with a constant and a line. */
  private final class Fit(basis: Seq[Array[Double]]) {
    private val terms = MatrixUtils.createRealMatrix(basis.toArray)
    private val inverse =
      new SingularValueDecomposition(terms.multiply(terms.transpose)).getSolver.getInverse
    private val weights = inverse.operate(terms.operate(targets))
    private val residuals: Array[Double] =
      new ArrayRealVector(targets).subtract(new ArrayRealVector(terms.preMultiply(weights))).toArray
    private lazy val overTime = new CellMeans(residuals, stretches)

    val squares: Double = residuals.map(value => value * value).sum
    def slope: Double = weights(1)
    def slopeError: Double = math.sqrt(squares / targets.length * inverse.getEntry(1, 1))

    /** Whether the residuals have neither a smooth course over time nor a single peak. */
    lazy val leavesNoShape: Boolean = !overTime.isAutocorrelated && !overTime.hasPeak &&
      !stretchesOfCategories.exists(new CellMeans(residuals, _).isAutocorrelated)

    /** Whether they do not jump about from one stretch to the next either. */
    def leavesOnlyNoise: Boolean = leavesNoShape && !overTime.exceedsNoise
  }
}

private[encoding] object ShortSeason {

  /** From so many cycles on, the network tells a season from a trend by itself. */
  val EnoughCycles: Double = 1.9

  /** The waves for a sharp peak could mimic any curve, unless half of the cycle has repeated. */
  private val CyclesForPeaks: Double = 1.5
  private val MaxWaves: Int = 6

  /** The numbers of waves that are tried for a smooth season. */
  private val SmoothWaves: Seq[Int] = Seq(1, 2, 4)

  /** Residuals are averaged over this many stretches of time, or over fewer within a category. */
  private val Stretches: Int = 48
  private val StretchesPerCategory: Int = 12

  /** The sum of squares by which a season must beat a cubic, in units of the noise's variance. */
  private val MinGainOverCubic: Double = 25

  /** A slope within this many standard errors of 0 counts as 0. */
  private val MinSlopeErrors: Double = 3

  /** For normal noise, the standard deviation is this many times the median distance. */
  private val DeviationPerMedian: Double = 1.4826

  /** Tests for a pattern in the mean residuals of `cells`, which are groups in the order of time. */
  private final class CellMeans(residuals: Array[Double], cells: RowGroups) {
    private val means: Array[Double] = cells.means(residuals)

    /** An F-test: whether the means vary four times as much as their own rows explain. */
    def exceedsNoise: Boolean = {
      val between = means.indices.map(cell => cells.sizes(cell) * means(cell) * means(cell)).sum
      val within = residuals.map(value => value * value).sum - between
      val spareRows = residuals.length - cells.count
      spareRows >= cells.count && between / cells.count > 4 * within / spareRows
    }

    /** Whether a cell stands out by four robust standard deviations, as December does in sales. */
    def hasPeak: Boolean = {
      val centre = StatUtils.percentile(means, 50)
      val distances = means.indices.map { cell =>
        (means(cell) - centre).abs * math.sqrt(cells.sizes(cell).toDouble)
      }.toArray
      val typical = Seq(distances, residuals.map(math.abs)).map(StatUtils.percentile(_, 50)).max
      distances.max > 4 * DeviationPerMedian * typical
    }

    /** Whether neighbouring means correlate by two standard errors, and by at least 0.1. */
    def isAutocorrelated: Boolean = {
      val products = means.indices.tail.map(at => means(at - 1) * means(at)).sum
      products > (2 / math.sqrt(cells.count.toDouble)).max(0.1) * means.map(mean => mean * mean).sum
    }
  }
}

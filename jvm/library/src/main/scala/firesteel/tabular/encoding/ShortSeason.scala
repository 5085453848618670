package firesteel.tabular.encoding

import org.apache.commons.math3.linear.{ArrayRealVector, MatrixUtils, SingularValueDecomposition}
import org.apache.commons.math3.stat.StatUtils

import firesteel.tabular.statistics.RowGroups

/**
 * Tells a season from a trend when the rows hold fewer than two of its cycles.
 *
 * The network could then learn the season as a curve in time, which stays flat in a forecast. If a
 * line and a smooth season explain all that the label does over time, the line becomes the trend,
 * and the network is shown only the position in the cycle. If a line alone explains it, the network
 * is not shown that position, since with both it learns effects that cancel only in training.
 *
 * @param places each row's time, from 0 to 1
 * @param targets what the other columns leave of each row's label
 * @param categories groupings of the rows, none of which may have a course of its own
 */
private[encoding] final class ShortSeason(
    places: Array[Double],
    targets: Array[Double],
    categories: Seq[RowGroups]) {
  import ShortSeason._

  private val powers =
    (0 to 3).map(power => places.map(place => math.pow(place - 0.5, power.toDouble)))
  private val cells = periods(48) +: categories.map(_.splitBy(periods(12)))

  /** Whether a line explains the targets, so that there is no season. */
  def isAbsent: Boolean = leavesOnlyNoise(leastSquares(powers.take(2), targets))

  /** The trend beside a season of this `period`, or None if the two do not explain the targets. */
  def trend(period: Double): Option[Slopes] = {
    // Within one cycle, a line and a few waves can also mimic growth that merely bends.
    val cubic = leastSquares(powers, targets)
    def withWaves(count: Int): Fit =
      leastSquares(powers.take(2) ++ Harmonic.waves(places, period, count), targets)
    // A sharp peak needs a wave for every two periods of the cycle. That many could mimic any curve,
    // so they are tried only if half of the cycle has repeated.
    val mostWaves =
      if (period > 1 / 1.5) 0 else ((cells.head.count - 1) * period / 2 + 0.1).toInt.min(6)
    (1 to mostWaves).iterator
      .map(withWaves)
      .find(leavesOnlyNoise)
      .orElse(Iterator(1, 2, 4).map(withWaves).find(leavesNoShape))
      .filter(fit => cubic.squares > fit.squares * (1 + 25.0 / targets.length))
      .map { fit =>
        val slope = if (fit.slope.abs > 3 * fit.slopeError) fit.slope else 0
        Slopes(slope, slope, slope, uncertainty = fit.slopeError)
      }
  }

  private def periods(count: Int): RowGroups =
    RowGroups.of(places.map(at => math.floor(at * count)))

  /** A peak of one period leaves no autocorrelation, so that is looked for too. */
  private def leavesNoShape(fit: Fit): Boolean =
    explains(fit) && !hasPeak(fit.residuals, cells.head)

  private def leavesOnlyNoise(fit: Fit): Boolean =
    leavesNoShape(fit) && !exceedsNoise(fit.residuals, cells.head)

  private def explains(fit: Fit): Boolean = !cells.exists(isAutocorrelated(fit.residuals, _))
}

private[encoding] object ShortSeason {

  /** From so many cycles on, the network tells a season from a trend by itself. */
  val EnoughCycles: Double = 1.9

  /** A least-squares fit whose first two terms are a constant and a line. */
  private final case class Fit(slope: Double, slopeError: Double, residuals: Array[Double]) {
    val squares: Double = residuals.map(value => value * value).sum
  }

  private def leastSquares(basis: Seq[Array[Double]], targets: Array[Double]): Fit = {
    val terms = MatrixUtils.createRealMatrix(basis.toArray)
    val inverse =
      new SingularValueDecomposition(terms.multiply(terms.transpose)).getSolver.getInverse
    val weights = inverse.operate(terms.operate(targets))
    val residuals =
      new ArrayRealVector(targets).subtract(new ArrayRealVector(terms.preMultiply(weights)))
    val noise = residuals.dotProduct(residuals) / targets.length
    Fit(weights(1), math.sqrt(noise * inverse.getEntry(1, 1)), residuals.toArray)
  }

  private def cellMeans(residuals: Array[Double], cells: RowGroups): Array[Double] = {
    val means = new Array[Double](cells.count)
    for (row <- residuals.indices) {
      means(cells.ofRow(row)) += residuals(row) / cells.sizes(cells.ofRow(row))
    }
    means
  }

  /** An F-test: whether the cells' means vary four times as much as their own rows explain. */
  private def exceedsNoise(residuals: Array[Double], cells: RowGroups): Boolean = {
    val means = cellMeans(residuals, cells)
    val between = means.indices.map(cell => cells.sizes(cell) * means(cell) * means(cell)).sum
    val within = residuals.map(value => value * value).sum - between
    val spareRows = residuals.length - cells.count
    spareRows >= cells.count && between / cells.count > 4 * within / spareRows
  }

  /** Whether some cell stands out by four robust standard deviations, as December does in sales. */
  private def hasPeak(residuals: Array[Double], cells: RowGroups): Boolean = {
    val means = cellMeans(residuals, cells)
    val centre = StatUtils.percentile(means, 50)
    val distances = means.indices.map { cell =>
      (means(cell) - centre).abs * math.sqrt(cells.sizes(cell).toDouble)
    }.toArray
    val typical = Seq(distances, residuals.map(math.abs)).map(StatUtils.percentile(_, 50)).max
    // For normal noise, the standard deviation is 1.4826 times the median distance.
    distances.max > 4 * 1.4826 * typical
  }

  /** Whether the mean residual of each cell resembles that of the next, beyond chance. */
  private def isAutocorrelated(residuals: Array[Double], cells: RowGroups): Boolean = {
    val means = cellMeans(residuals, cells)
    val products = means.indices.tail.map(at => means(at - 1) * means(at)).sum
    products > (2 / math.sqrt(cells.count.toDouble)).max(0.1) * means.map(mean => mean * mean).sum
  }
}

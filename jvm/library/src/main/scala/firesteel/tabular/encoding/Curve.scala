package firesteel.tabular.encoding

/**
 * A fitted [[Curve]].
 *
 * @param slope the slope of the best straight line
 * @param pieceSlopes the slope of each piece between two knots
 * @param explained the variance that the curve explains
 * @param isSignificant whether that is more than chance would explain
 * @param holdsInTails whether the outermost rows follow the curve's extension, and not its end
 *   values
 */
private[encoding] final class CurveFit(
    values: Array[Double],
    val knots: Array[Double],
    val slope: Double,
    val pieceSlopes: IndexedSeq[Double],
    val isLinear: Boolean,
    val explained: Double,
    val isSignificant: Boolean,
    val holdsInTails: Boolean)
    extends TermFit(values)

/**
 * The term of an [[AdditiveModel]] for one number. It is a straight line or, where that fits
 * clearly worse, straight pieces between the number's quartiles. The lowest and the highest
 * hundredth of the rows may be typing errors, so they do not shape it. The knots are the ends of
 * the pieces, and the rows between the outer knots are called inner.
 */
private[encoding] final class Curve private (values: Array[Double], knots: Array[Double])
    extends AdditiveTerm {
  private val pieces = knots.length - 1

  /** The rows between the outer knots. */
  private val inner = values.indices.filter(row => isInner(values(row))).toArray

  /** Each row's piece. A row beyond the outer knots has the nearest one. */
  private val pieceOf = values.map(value => knots.lastIndexWhere(_ <= value).max(0).min(pieces - 1))

  /** The mean of the inner values. `squares` is the sum of their squared distances from it. */
  private val centre = inner.map(values).sum / inner.length
  private val squares = inner.map(row => (values(row) - centre) * (values(row) - centre)).sum

  /** This term, held to a straight line. */
  val straight: AdditiveTerm = fitted(_, _, mayBend = false)

  override def fit(targets: Array[Double], noise: Double): CurveFit =
    fitted(targets, noise, mayBend = true)

  /** Fits both a line and a bent curve, and keeps the bend only if it `mayBend` and gains enough. */
  private def fitted(targets: Array[Double], noise: Double, mayBend: Boolean): CurveFit = {
    var mean, covariance = 0.0
    for (at <- inner.indices) {
      mean += targets(inner(at)) / inner.length
      covariance += targets(inner(at)) * (values(inner(at)) - centre)
    }
    val slope = covariance / squares
    val heights = heightsAtKnots(targets)
    val slopes = Array.tabulate(pieces)(at => (heights(at + 1) - heights(at)) / width(at))
    def line(value: Double): Double = mean + slope * (value - centre)
    def bent(value: Double, piece: Int): Double =
      heights(piece) + slopes(piece) * (value - knots(piece))

    // The sum of squares that the bend explains beyond the line. It must be more than chance gives,
    // and more than a hundredth of what the line explains.
    var curvature = 0.0
    for (at <- inner.indices) {
      val gap = bent(values(inner(at)), pieceOf(inner(at))) - line(values(inner(at)))
      curvature += gap * gap
    }
    val (linear, byChance) = (slope * covariance, Curve.Significant * noise)
    val isLinear = !mayBend || curvature <= byChance.max(0.01 * linear)
    val explained = linear + (if (isLinear) 0 else curvature)

    def shape(value: Double, row: Int): Double =
      if (isLinear) line(value) else bent(value, pieceOf(row))
    def clamped(row: Int): Double = shape(values(row).max(knots.head).min(knots.last), row)
    val result = new Array[Double](values.length)
    // By how much the outer rows' squared error falls if the curve goes on, and does not stop.
    var gainInTails = 0.0
    for (row <- values.indices) {
      result(row) = shape(values(row), row)
      if (!isInner(values(row))) {
        val (extended, stopped) = (result(row), clamped(row))
        gainInTails += (extended - stopped) * (2 * targets(row) - extended - stopped)
      }
    }
    val holdsInTails = gainInTails >= -byChance
    if (!holdsInTails) for (row <- values.indices) result(row) = clamped(row)
    new CurveFit(
      result,
      knots,
      slope,
      slopes.toVector,
      isLinear,
      explained / inner.length,
      isSignificant = explained > byChance,
      holdsInTails)
  }

  private def width(piece: Int): Double = knots(piece + 1) - knots(piece)

  private def isInner(value: Double): Boolean = value >= knots(0) && value <= knots(pieces)

  /**
   * Fits the curve's value at each knot by least squares. Each knot is some row's value, so there
   * is exactly one solution.
   */
  private def heightsAtKnots(targets: Array[Double]): Array[Double] = {
    // For each piece, the sums of products of its rows' weights on its lower and its upper knot.
    val (lower, cross, upper) =
      (new Array[Double](pieces), new Array[Double](pieces), new Array[Double](pieces))
    val sums = new Array[Double](pieces + 1)
    for (at <- inner.indices) {
      val row = inner(at)
      val piece = pieceOf(row)
      val share = (values(row) - knots(piece)) / width(piece)
      lower(piece) += (1 - share) * (1 - share)
      cross(piece) += (1 - share) * share
      upper(piece) += share * share
      sums(piece) += (1 - share) * targets(row)
      sums(piece + 1) += share * targets(row)
    }
    // The equations are tridiagonal, so elimination and back substitution take one sweep each.
    val diagonal = (lower :+ 0.0).zip(0.0 +: upper).map { case (left, right) => left + right }
    for (at <- 1 to pieces) {
      val factor = cross(at - 1) / diagonal(at - 1)
      diagonal(at) -= factor * cross(at - 1)
      sums(at) -= factor * sums(at - 1)
    }
    for (at <- pieces to 0 by -1) {
      sums(at) = (sums(at) - (if (at < pieces) cross(at) * sums(at + 1) else 0)) / diagonal(at)
    }
    sums
  }
}

private[encoding] object Curve {

  /** A sum of squares that noise alone seldom reaches, in units of its variance. */
  private val Significant: Double = 16

  private val KnotQuantiles: Array[Double] = Array(0.01, 0.25, 0.5, 0.75, 0.99)

  /**
   * A curve over `values`, which must not hold NaN. There is none if nearly all rows have one of
   * two values, unless those are years.
   */
  def over(values: Array[Double]): Option[Curve] = {
    val sorted = values.clone()
    java.util.Arrays.sort(sorted)
    val knots = KnotQuantiles.map(share => sorted((share * sorted.length).toInt)).distinct
    val hasMiddle = sorted.exists(value => value > knots.head && value < knots.last)
    val areYears =
      knots.length > 1 && knots.forall(knot => knot.isWhole && knot >= 1900 && knot <= 2100)
    if (hasMiddle || areYears) Some(new Curve(values, knots)) else None
  }
}

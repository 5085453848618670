package firesteel.tabular.encoding

import firesteel.tabular.statistics.{RowGroups, RowSample}

/** One feature's share of an [[AdditiveModel]]. */
private sealed abstract class AdditiveTerm(rows: Int) {

  /** Its value for each row. */
  val fitted: Array[Double] = new Array(rows)

  /** `noise` is the variance that the whole model has left so far. */
  def fit(targets: Array[Double], noise: Double): Unit
}

/** A mean for each group, shrunk a little towards the mean of all. */
private final class GroupMeans(groups: RowGroups) extends AdditiveTerm(groups.ofRow.length) {
  override def fit(targets: Array[Double], noise: Double): Unit = {
    val sums = new Array[Double](groups.count)
    for (row <- fitted.indices) sums(groups.ofRow(row)) += targets(row)
    for (row <- fitted.indices) {
      fitted(row) = sums(groups.ofRow(row)) / (groups.sizes(groups.ofRow(row)) + 0.01)
    }
  }
}

/** A multiple of one wave of a season. */
private final class Harmonic(wave: Array[Double]) extends AdditiveTerm(wave.length) {
  private val squares = wave.map(value => value * value).sum.max(1e-9 * wave.length)

  override def fit(targets: Array[Double], noise: Double): Unit = {
    var product = 0.0
    for (row <- wave.indices) product += wave(row) * targets(row)
    for (row <- wave.indices) fitted(row) = wave(row) * product / squares
  }
}

/**
 * A line or, where that fits clearly worse, straight pieces between a number's quartiles. The
 * outermost hundredths of the rows, which may be typing errors, do not shape it.
 */
private final class Curve private (values: Array[Double], val knots: Array[Double])
    extends AdditiveTerm(values.length) {
  private val pieces = knots.length - 1
  private val inner = values.indices.filter(row => isInner(values(row))).toArray
  private val pieceOf = values.map(value => knots.lastIndexWhere(_ <= value).max(0).min(pieces - 1))
  private val centre = inner.map(values).sum / inner.length
  private val squares = inner.map(row => (values(row) - centre) * (values(row) - centre)).sum

  var mayBend: Boolean = true

  /** The slope of the line, and of each piece. */
  var slope: Double = 0
  var slopes: IndexedSeq[Double] = Vector.empty
  var isLinear: Boolean = true

  /** The variance that it explains, and whether that is more than chance would. */
  var explained: Double = 0
  var isSignificant: Boolean = false

  /** Whether the outermost rows follow it better than they follow its ends. */
  var holdsInTails: Boolean = true

  def width(piece: Int): Double = knots(piece + 1) - knots(piece)

  override def fit(targets: Array[Double], noise: Double): Unit = {
    var mean, covariance = 0.0
    for (at <- inner.indices) {
      mean += targets(inner(at)) / inner.length
      covariance += targets(inner(at)) * (values(inner(at)) - centre)
    }
    slope = covariance / squares
    val heights = heightsAtKnots(targets)
    slopes = Vector.tabulate(pieces)(at => (heights(at + 1) - heights(at)) / width(at))
    def line(value: Double): Double = mean + slope * (value - centre)
    def bent(value: Double, piece: Int): Double =
      heights(piece) + slopes(piece) * (value - knots(piece))

    var curvature = 0.0
    for (at <- inner.indices) {
      val gap = bent(values(inner(at)), pieceOf(inner(at))) - line(values(inner(at)))
      curvature += gap * gap
    }
    val linear = slope * covariance
    isLinear = !mayBend || curvature <= (Curve.Significant * noise).max(0.01 * linear)
    explained = (linear + (if (isLinear) 0 else curvature)) / inner.length
    isSignificant = explained * inner.length > Curve.Significant * noise

    def shape(value: Double, row: Int): Double =
      if (isLinear) line(value) else bent(value, pieceOf(row))
    def flat(row: Int): Double = shape(values(row).max(knots.head).min(knots.last), row)
    var gain = 0.0
    for (row <- values.indices) {
      fitted(row) = shape(values(row), row)
      if (!isInner(values(row))) {
        gain += (fitted(row) - flat(row)) * (2 * targets(row) - fitted(row) - flat(row))
      }
    }
    holdsInTails = gain >= -Curve.Significant * noise
    if (!holdsInTails) for (row <- values.indices) fitted(row) = flat(row)
  }

  private def isInner(value: Double): Boolean = value >= knots.head && value <= knots.last

  /** By least squares. Each knot is some row's value, so there is one solution. */
  private def heightsAtKnots(targets: Array[Double]): Array[Double] = {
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
    // The equations are tridiagonal.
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

private object Curve {

  /** A sum of squares that noise alone seldom reaches, in units of its variance. */
  private val Significant: Double = 16

  /** None where nearly all `values` are one of two, unless those are years. They have no NaN. */
  def over(values: Array[Double]): Option[Curve] = {
    val sorted = values.clone()
    java.util.Arrays.sort(sorted)
    val shares = Array(0.01, 0.25, 0.5, 0.75, 0.99)
    val knots = shares.map(share => sorted((share * sorted.length).toInt)).distinct
    val hasMiddle = sorted.exists(value => value > knots.head && value < knots.last)
    val areYears =
      knots.length > 1 && knots.forall(knot => knot.isWhole && knot >= 1900 && knot <= 2100)
    if (hasMiddle || areYears) Some(new Curve(values, knots)) else None
  }
}

/** Fits a sum of terms by backfitting. Of two terms that tell the same, the first takes it. */
private[tabular] object AdditiveModel {

  private val MaxTerms: Int = 32
  private val FewValues: Int = 16

  /** It goes on from what the terms have fitted so far, and gives the variance that is left. */
  def fit(terms: Seq[AdditiveTerm], labels: Array[Double], maxSweeps: Int = 30): Double = {
    val mean = labels.sum / labels.length
    val residuals = labels.map(_ - mean)
    def variance: Double = {
      var sum = 0.0
      for (row <- residuals.indices) sum += residuals(row) * residuals(row)
      sum / residuals.length
    }
    val leastNoise = 1e-8 * variance
    for (term <- terms; row <- residuals.indices) residuals(row) -= term.fitted(row)
    var (noise, earlier, sweep) = (variance.max(leastNoise), Double.PositiveInfinity, 0)
    while (sweep < maxSweeps && noise < 0.998 * earlier) {
      for (term <- terms) {
        for (row <- residuals.indices) residuals(row) += term.fitted(row)
        term.fit(residuals, noise)
        for (row <- residuals.indices) residuals(row) -= term.fitted(row)
      }
      earlier = noise
      noise = variance.max(leastNoise)
      sweep += 1
    }
    noise
  }

  /** What smooth curves and small categories leave of the sample's first target. */
  def residuals(sample: RowSample): Array[Double] = {
    val terms = sample.features.take(MaxTerms).flatMap { feature =>
      if (feature.groups.count <= FewValues) Some(new GroupMeans(feature.groups))
      else if (feature.isNumber) Curve.over(feature.filled)
      else None
    }
    val left = sample.labels.head.clone()
    val isExact = fit(terms, left, maxSweeps = 3) <= 1e-6 * fit(Nil, left)
    for (term <- terms; row <- left.indices) left(row) -= term.fitted(row)
    if (isExact) new Array(left.length) else left
  }
}

package firesteel.tabular.encoding

import firesteel.tabular.statistics.{RowGroups, RowSample}

/** One feature's part in an [[AdditiveModel]]. It holds the feature's values, and no results. */
private[encoding] trait AdditiveTerm {

  /** Fits `targets`. `noise` is the variance that the whole model has left unexplained so far. */
  def fit(targets: Array[Double], noise: Double): TermFit
}

/** The result of fitting one term. `values` has the term's prediction for each row. */
private[encoding] class TermFit(val values: Array[Double])

/** A term that predicts the mean of each row's group. */
private[encoding] final class GroupMeans(val groups: RowGroups) extends AdditiveTerm {
  override def fit(targets: Array[Double], noise: Double): TermFit = {
    val sums = new Array[Double](groups.count)
    for (row <- targets.indices) sums(groups.ofRow(row)) += targets(row)
    val values = new Array[Double](targets.length)
    for (row <- values.indices) {
      // The 0.01 is no real shrinkage. It makes this term yield to a curve that tells the same.
      values(row) = sums(groups.ofRow(row)) / (groups.sizes(groups.ofRow(row)) + 0.01)
    }
    new TermFit(values)
  }
}

/** A term that fits a multiple of one sine wave of a season, such as the week or the year. */
private[encoding] final class Harmonic(wave: Array[Double]) extends AdditiveTerm {

  /** The wave's sum of squares, kept above 0 so that it can divide. */
  private val squares = wave.map(value => value * value).sum.max(1e-9 * wave.length)

  override def fit(targets: Array[Double], noise: Double): TermFit = {
    var product = 0.0
    for (row <- wave.indices) product += wave(row) * targets(row)
    val values = new Array[Double](wave.length)
    for (row <- wave.indices) values(row) = wave(row) * product / squares
    new TermFit(values)
  }
}

private[encoding] object Harmonic {

  /** The sine and the cosine of `values` for each of the first `count` harmonics of the `period`. */
  def waves(values: Array[Double], period: Double, count: Int): Seq[Array[Double]] =
    for (turns <- 1 to count; shift <- Seq(0, 0.25))
      yield values.map(value => math.sin(2 * math.Pi * (turns * (value / period % 1) + shift)))
}

/**
 * A label as its mean plus a sum of terms, one for each feature. It is a cheap stand-in for the
 * network, from which the driver reads trends before training starts.
 *
 * @param fits one for each of the terms that were fitted
 * @param residuals what the model leaves of each row's label
 * @param noise the variance of the residuals, but always above 0 if the label varies
 */
private[encoding] final class AdditiveModel(
    val fits: IndexedSeq[TermFit],
    val residuals: Array[Double],
    val noise: Double)

private[encoding] object AdditiveModel {

  /** The most features that one model takes, which bounds its time. */
  val MaxTerms: Int = 32

  /** A feature with at most this many values is too coarse to be an id. */
  private val FewValues: Int = 16

  /** The variance of `values`, which is what a model without terms leaves of them. */
  def variance(values: Array[Double]): Double = fit(Nil, values).noise

  /**
   * Fits the terms by backfitting: each in turn fits what the others leave. Of two terms that tell
   * the same, the first takes the effect.
   *
   * @param start earlier fits of the first terms, to continue from
   */
  def fit(
      terms: Seq[AdditiveTerm],
      labels: Array[Double],
      start: Seq[TermFit] = Nil,
      maxSweeps: Int = 30): AdditiveModel = {
    val mean = labels.sum / labels.length
    val residuals = labels.map(_ - mean)
    def unexplained: Double = {
      var sum = 0.0
      for (row <- residuals.indices) sum += residuals(row) * residuals(row)
      sum / residuals.length
    }
    // Puts a term's values back into the residuals or, with the sign -1, takes them out.
    def add(fit: TermFit, sign: Double): Unit =
      for (row <- residuals.indices) residuals(row) += sign * fit.values(row)

    val leastNoise = 1e-8 * unexplained
    val fits = start.padTo(terms.length, new TermFit(new Array(labels.length))).toArray
    start.foreach(add(_, -1))
    var (noise, earlier, sweep) = (unexplained.max(leastNoise), Double.PositiveInfinity, 0)
    // The fit ends once a sweep over the terms lowers the variance by less than 0.2%.
    while (sweep < maxSweeps && noise < 0.998 * earlier) {
      for ((term, at) <- terms.zipWithIndex) {
        add(fits(at), 1)
        fits(at) = term.fit(residuals, noise)
        add(fits(at), -1)
      }
      earlier = noise
      noise = unexplained.max(leastNoise)
      sweep += 1
    }
    new AdditiveModel(fits.toVector, residuals, noise)
  }

  /**
   * The residuals of the sample's first target, after smooth curves and small categories are
   * fitted. Entities, such as customers with several rows, are looked for in them. So unlike the
   * model of the trends, this has no term that could learn an id.
   */
  def residuals(sample: RowSample): Array[Double] = {
    val terms = sample.strongest(MaxTerms).flatMap { feature =>
      if (feature.groups.count <= FewValues) Some(new GroupMeans(feature.groups))
      else if (feature.isNumber) Curve.over(feature.filled)
      else None
    }
    val labels = sample.labels.head
    val model = fit(terms, labels, maxSweeps = 3)
    val isExact = model.noise <= 1e-6 * variance(labels)
    if (isExact) new Array(labels.length) else model.residuals
  }
}

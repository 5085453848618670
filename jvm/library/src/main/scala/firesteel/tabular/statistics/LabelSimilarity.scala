package firesteel.tabular.statistics

import org.apache.commons.math3.stat.correlation.PearsonsCorrelation

/** An estimated statistic, with the number of standard errors by which it lies above zero. */
private[firesteel] final case class Estimate(value: Double, zScore: Double) {

  /** Whether it is at least `least`, and significant too. */
  def exceeds(least: Double): Boolean = value >= least && zScore >= Estimate.Significant
}

private object Estimate {

  /** The z-score that counts as significant. It is high, because many columns are tested. */
  private val Significant: Double = 3.5

  /** Accumulates a weighted mean and its standard error. */
  final class Mean {
    private var (weights, sum) = (0.0, 0.0)
    private var (squaredWeights, weightedSum, weightedSquares) = (0.0, 0.0, 0.0)
    private var terms = 0

    def add(value: Double, weight: Double): Unit = {
      terms += 1
      weights += weight
      sum += weight * value
      squaredWeights += weight * weight
      weightedSum += weight * weight * value
      weightedSquares += weight * weight * value * value
    }

    /** The mean with its z-score. Under eight terms give no usable standard error, and count as 0. */
    def result: Estimate =
      if (terms < 8) Estimate(0, 0)
      else {
        val mean = sum / weights
        val squares = weightedSquares - 2 * mean * weightedSum + mean * mean * squaredWeights
        Estimate(mean, sum / math.sqrt(squares.max(1e-18)))
      }
  }
}

/**
 * How the label depends on one grouping of the rows. All three are shares of the label's variance.
 *
 * @param groupEffect what the rows of a group share with each other, but not with the next group
 * @param autocorrelation what the rows of neighbouring groups share
 * @param withinGroups what varies within a group
 */
private[firesteel] final case class Similarity(
    groupEffect: Estimate,
    autocorrelation: Estimate,
    withinGroups: Double)

/**
 * Measures how a label depends on groupings of a sample's rows, by comparing the distances between
 * labels within and between groups, as a variogram does. Numeric labels count by their ranks, and
 * classes by indicators. The searches for repeated entities, for drift over time and for leaked
 * labels all use it.
 */
private[firesteel] final class LabelSimilarity(sample: RowSample) {
  import LabelSimilarity._

  /** The label as numbers: an array of ranks for each target, or of indicators for each class. */
  private val scores: IndexedSeq[Array[Double]] =
    if (!sample.hasClasses) sample.labels.take(MaxScores).map(RowGroups.of(_).ranks)
    else {
      val classes = RowGroups.of(sample.labels.head)
      val count = if (classes.count == 2) 1 else classes.count.min(MaxScores)
      Vector.tabulate(count)(at => classes.ofRow.map(of => if (of % MaxScores == at) 1.0 else 0.0))
    }

  /** The mean squared distance between the labels of any two rows. */
  private val usualDistance: Double = {
    val whole = new Moments(new Array[Int](sample.size), 1)
    (2 * whole.variances(0)).max(Double.MinPositiveValue)
  }

  /** Compares the labels within each group, and with those of the group before it. */
  def of(groups: RowGroups): Similarity = {
    val moments = new Moments(groups.ofRow, groups.count)
    val (effect, correlation, within) = (new Estimate.Mean, new Estimate.Mean, new Estimate.Mean)
    for (group <- 1 until groups.count) {
      val rows = moments.rows(group)
      val toPrevious = moments.distance(group, group - 1) / usualDistance
      correlation.add(1 - toPrevious, rows.min(moments.rows(group - 1)).min(MaxWeight))
      if (rows > 1) {
        val inside = 2 * moments.variances(group) * rows / (rows - 1) / usualDistance
        effect.add(toPrevious - inside, rows.min(MaxWeight))
        within.add(inside, rows.min(MaxWeight))
      }
    }
    Similarity(withLargeGroups(effect.result, groups), correlation.result, within.result.value)
  }

  /**
   * A few large groups give few terms, which scatter widely if the groups do differ. Chance alone
   * would keep their mean within √(3 / groups) / rows of 0, and this allows for twice that.
   */
  private def withLargeGroups(effect: Estimate, groups: RowGroups): Estimate = {
    val rows = groups.sizes.sorted.lift(groups.count / 4).getOrElse(0)
    if (rows < 10) effect
    else
      effect.copy(zScore = effect.zScore.max(effect.value * rows * math.sqrt(groups.count / 12.0)))
  }

  /**
   * The autocorrelation along `time` within each group of a `category`, if it is at least a fifth
   * of what varies within them. Shops may each drift their own way while their mean stands still.
   */
  def driftWithin(category: Feature, time: Feature): Option[Estimate] = {
    def along(times: RowGroups): Estimate = of(category.groups.splitBy(times)).autocorrelation
    // With the times shuffled, neighbours share only their category's level.
    val (inOrder, shuffled) = (along(time.groups), along(time.shuffledGroups))
    val gain = inOrder.value - shuffled.value
    val error = math.hypot(inOrder.value / inOrder.zScore, shuffled.value / shuffled.zScore)
    Some(Estimate(gain, gain / error)).filter(_.exceeds(0.2 * (1 - shuffled.value)))
  }

  /** The greatest share of one score's variance that a line through the `groups`' ranks explains. */
  def byLine(groups: RowGroups): Double = {
    val ranks = groups.ranks
    val correlations =
      if (groups.count < 2) Nil else scores.map(new PearsonsCorrelation().correlation(ranks, _))
    // A constant score has no correlation, which comes as NaN.
    correlations.filterNot(_.isNaN).foldLeft(0.0)((most, next) => most.max(next * next))
  }

  /** Whether the label goes with the order of the `groups`, through a trend or a smooth curve. */
  def followsOrder(groups: RowGroups): Boolean = {
    def hasTrend(means: Array[Double]): Boolean = {
      val order = means.indices.map(_.toDouble).toArray
      val correlation = new PearsonsCorrelation().correlation(means, order).abs
      Estimate(correlation, correlation * math.sqrt(groups.count.toDouble)).exceeds(0.1)
    }
    of(groups).autocorrelation.exceeds(0.01) ||
    new Moments(groups.ofRow, groups.count).means.exists(hasTrend)
  }

  /** Each group's number of rows, and the means and the total variance of its scores. */
  private final class Moments(ofRow: Array[Int], count: Int) {
    val rows: Array[Double] = new Array(count)
    val variances: Array[Double] = new Array(count)
    for (row <- ofRow.indices) rows(ofRow(row)) += sample.counts(row).toDouble

    val means: Array[Array[Double]] = scores.toArray.map { score =>
      val mean = new Array[Double](count)
      def share(row: Int): Double = sample.counts(row).toDouble / rows(ofRow(row))
      for (row <- ofRow.indices) mean(ofRow(row)) += share(row) * score(row)
      for (row <- ofRow.indices) {
        val deviation = score(row) - mean(ofRow(row))
        variances(ofRow(row)) += share(row) * deviation * deviation
      }
      mean
    }

    /**
     * The mean squared distance between the label of a row in one group and that of a row in the
     * other.
     */
    def distance(first: Int, second: Int): Double = {
      var sum = variances(first) + variances(second)
      for (at <- means.indices) {
        val gap = means(at)(first) - means(at)(second)
        sum += gap * gap
      }
      sum
    }
  }
}

private object LabelSimilarity {

  /** The most targets or class indicators that are compared. Further classes share indicators. */
  private val MaxScores: Int = 16

  /**
   * A group counts for at most this many rows, so that a huge one, such as the nulls, cannot decide
   * alone.
   */
  private val MaxWeight: Double = 20
}

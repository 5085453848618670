package firesteel.tabular.encoding

import firesteel.tabular.statistics.RowGroups

/**
 * Fitted [[GroupSlopes]].
 *
 * @param offsets what each group adds to the number's common slope
 * @param errors the standard error of each offset
 * @param deviation the standard deviation of the true offsets, and so the error for a new group
 * @param gain the sum of squares that the offsets explain, or 0 if they may well be chance
 */
private[encoding] final class GroupSlopesFit(
    values: Array[Double],
    val offsets: Array[Double],
    val errors: Array[Double],
    val deviation: Double,
    val gain: Double)
    extends TermFit(values)

/**
 * The term of an [[AdditiveModel]] that gives each group of rows its own slope in one number, as a
 * random effect: each slope is shrunk towards the common one by how uncertain it is.
 *
 * A group that merely wanders also has a slope in its rows, but that slope does not last. So the
 * variance of the true slopes is taken from how well the two halves of each group's range agree.
 */
private[encoding] final class GroupSlopes(values: Array[Double], val groups: RowGroups)
    extends AdditiveTerm {
  import GroupSlopes._

  /** A line through each group. */
  private val whole = new Lines(values, groups.ofRow, groups.count)

  /** Two lines for each group: one through the rows below its mean value, and one through the rest. */
  private lazy val halves = {
    val ofRow = new Array[Int](values.length)
    for (row <- ofRow.indices) {
      ofRow(row) = 2 * groups.ofRow(row) + (if (whole.centred(row) > 0) 1 else 0)
    }
    new Lines(values, ofRow, 2 * groups.count)
  }

  /** The sum of the number's squared distances from its mean in each group. */
  def spreadWithinGroups: Double = whole.squares.sum

  /**
   * This also fits each group's mean, because a number that is read as a category has no term that
   * does so.
   */
  override def fit(targets: Array[Double], modelNoise: Double): GroupSlopesFit = {
    val fitted = new GroupMeans(groups).fit(targets, modelNoise).values
    var withinGroups = 0.0
    for (row <- fitted.indices)
      withinGroups += (targets(row) - fitted(row)) * (targets(row) - fitted(row))
    val noise =
      modelNoise.min(withinGroups / (targets.length - groups.count)).max(1e-8 * modelNoise)
    val (slopes, ofHalves) = (whole.slopes(targets), halves.slopes(targets))
    // Weighted sums over the groups that have both halves: of the product of the halves' slopes, of
    // their squares, of the whole slope's square, and of the part of that which noise explains.
    var weights, agreement, halfSquares, wholeSquares, sampling, compared = 0.0
    for (group <- 0 until groups.count) {
      val weight = halves.squares(2 * group).min(halves.squares(2 * group + 1))
      if (weight > 0) {
        val (first, second) = (ofHalves(2 * group), ofHalves(2 * group + 1))
        compared += 1
        weights += weight
        agreement += weight * first * second
        halfSquares += weight * (first * first + second * second) / 2
        wholeSquares += weight * slopes(group) * slopes(group)
        sampling += weight * noise / whole.squares(group)
      }
    }
    // A fitted slope varies for three reasons: the lasting slope, wandering, and noise. A group
    // keeps the share of its slope that the first explains.
    val variance = if (agreement > 0) agreement / weights else 0
    val wandering =
      if (agreement > 0) ((wholeSquares - sampling) / weights - variance).max(0) else 0
    val (offsets, errors) = (new Array[Double](groups.count), new Array[Double](groups.count))
    var gain = 0.0
    for (group <- offsets.indices if variance > 0) {
      val trust = variance / (variance + wandering + noise / whole.squares(group))
      offsets(group) = trust * slopes(group)
      errors(group) = math.sqrt(variance * (1 - trust))
      gain += offsets(group) * offsets(group) * whole.squares(group)
    }
    for (row <- fitted.indices) fitted(row) += offsets(groups.ofRow(row)) * whole.centred(row)

    // The t-test of a correlation, here that between the halves' slopes.
    val squared = math.pow(agreement / halfSquares, 2)
    val persists = squared * (compared - 1) >= MinT * MinT * (1 - squared)
    val isReal = persists && gain >= (MinShare * targets.length).max(MinGain) * noise
    new GroupSlopesFit(fitted, offsets, errors, math.sqrt(variance), if (isReal) gain else 0)
  }
}

private[encoding] object GroupSlopes {

  /** The least t-statistic for the agreement between the slopes of the two halves. */
  private val MinT: Double = 3

  /** The least share of the unexplained variance that the slopes must explain. */
  private val MinShare: Double = 0.03

  /** The least sum of squares that they must explain, in units of the noise's variance. */
  private val MinGain: Double = 16

  /** Fits a straight line to each of `count` groups of rows. */
  private final class Lines(values: Array[Double], ofRow: Array[Int], count: Int) {

    /** Each value's distance from the mean of its group. */
    val centred: Array[Double] = new Array(values.length)

    /** For each group, the sum of the squares of those distances. */
    val squares: Array[Double] = new Array(count)

    locally {
      // A running mean is exact for equal values, whose squares must be exactly 0.
      val (means, sizes) = (new Array[Double](count), new Array[Int](count))
      for (row <- values.indices) {
        sizes(ofRow(row)) += 1
        means(ofRow(row)) += (values(row) - means(ofRow(row))) / sizes(ofRow(row))
      }
      for (row <- values.indices) {
        centred(row) = values(row) - means(ofRow(row))
        squares(ofRow(row)) += centred(row) * centred(row)
      }
    }

    /** Each group's least-squares slope, or 0 if its values are all equal. */
    def slopes(targets: Array[Double]): Array[Double] = {
      val sums = new Array[Double](count)
      for (row <- values.indices) sums(ofRow(row)) += centred(row) * targets(row)
      for (group <- sums.indices if squares(group) > 0) sums(group) /= squares(group)
      sums
    }
  }
}

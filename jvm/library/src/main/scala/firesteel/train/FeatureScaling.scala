package firesteel.train

import firesteel.nn.Precision
import firesteel.nn.plan.{Input, Names}
import firesteel.nn.tensors.Affine

/**
 * Decides, for [[Standardizer]], which features of one network input need standardising, and with
 * what scale and shift. Features that a network can learn from as they are, such as flags and
 * pixels, are left alone.
 *
 * A feature's magnitude is its root mean square, and an input is wide if it has so many features
 * that they probably share a unit (see [[VectorStats]]).
 *
 * @param isFresh whether training starts from random weights. If the user gave initial weights,
 *   only large features are standardised
 */
private[train] final class FeatureScaling(
    input: Input,
    val stats: VectorStats,
    precision: Precision,
    isFresh: Boolean) {
  import FeatureScaling._

  /**
   * The largest ratio of mean to scale that this precision can bear. The saved model multiplies the
   * raw features and subtracts their means afterwards, and that cancellation loses digits.
   */
  private val maxMeanToScale: Double = precision match {
    case Precision.BFloat16 => 4
    case Precision.Float => math.pow(2, 19)
    case _ => math.pow(2, 40)
  }

  /** The largest typical non-zero value among the sparse features. In a wide row they share a scale. */
  private val sparseSize: Double =
    stats.values.filter(_.isMostlyZero).map(nonZeroMagnitude).foldLeft(0.0)(_ max _)

  /** A feature with a smaller deviation would be drowned out by those that are left unscaled. */
  private val minDeviation: Double =
    stats.values.filter(_.magnitude <= Large).map(_.deviation / 8).foldLeft(Small)(_ max _)

  /** The scale and shift of each feature, or `None` for a feature that is left as it is. */
  private val scalesAndShifts: IndexedSeq[Option[(Double, Double)]] = stats.values.map { value =>
    if (value.magnitude > Large) Some(scaleOf(value) -> value.mean)
    else if (!isFresh || stats.isPixels || value.nonZeroShare == 0) None
    else if (input.shape.rank > 1)
      Some(stats.maxMagnitude -> 0.0).filter(_ => stats.maxMagnitude < Tiny)
    else if (value.isMostlyZero) {
      val size = if (stats.isWide) sparseSize else nonZeroMagnitude(value)
      Some(size -> 0.0).filter(_ => size < Tiny)
    } else if (!varies(value) || isFraction(value) || isBackground(value)) None
    else if (value.mean.abs > 2 * value.deviation.min(1)) Some(scaleOf(value) -> value.mean)
    else Some(value.deviation -> 0.0).filter(_ => value.deviation < minDeviation)
  }

  def isLarge: Boolean = stats.maxMagnitude > Large

  /** Whether the input is trained on as it is. */
  def isOrdinary: Boolean =
    scalesAndShifts.forall(_.isEmpty) || !java.lang.Double.isFinite(stats.maxMagnitude)

  /**
   * Candidate maps from standardised to raw features, the best first. The caller takes the first
   * that the network's weights can absorb.
   */
  def maps: Seq[Affine] = {
    // The fallbacks after `centred` drop the shifts, and then use one scale for all features.
    val centred = Standardizer.rounded(scalesAndShifts.map(_.getOrElse(1.0 -> 0.0)))
    val scaled = Standardizer.rounded(scalesAndShifts.zip(stats.values).map {
      case (scaleAndShift, value) =>
        scaleAndShift.fold(1.0) { case (scale, shift) =>
          if (shift == 0) scale else value.magnitude
        } -> 0.0
    })
    Seq(centred).filter(_ => stats.width <= MaxCentred) ++
      Seq(scaled, Standardizer.uniform(stats.width, stats.maxMagnitude, 0))
  }

  /** Refuses a large feature that no scale and shift would let a network learn from. */
  def checkLearnable(withoutOutliers: => VectorStats, labelsHaveOutliers: => Boolean): Unit =
    if (isFresh && isLarge && input.shape.rank == 1 && stats.width <= MaxCentred) {
      val trimmed = withoutOutliers
      for ((value, at) <- stats.values.zipWithIndex if value.magnitude > Large) {
        def feature = s"The feature at index $at" +
          (if (input.name == Names.Unnamed) "" else s" of '${input.name}'")
        // Above 2^24, a float can no longer represent every whole number.
        val isRoundedAway = precision == Precision.Float && value.mean.abs > (1 << 24) &&
          value.deviation > 0 && !varies(value)
        require(
          !isRoundedAway,
          f"$feature is about ${value.mean}%.0f, and varies too little for a float of that size " +
            "to hold. Subtract an offset from it, or set precision to double.")
        val rest = trimmed.values(at)
        // Outliers that the labels share are what there is to learn.
        require(
          value.isMostlyZero || !value.isInflatedByOutliers(rest, 8) || labelsHaveOutliers,
          f"$feature runs from ${value.min}%.4g to ${value.max}%.4g, but nearly all rows are " +
            f"within ${rest.min}%.4g and ${rest.max}%.4g, and a network could not tell those " +
            "apart. Replace or clip the outliers, which may be codes for a missing value, or " +
            "take the logarithm. To train on it as it is, set standardization to false.")
      }
    }

  /** Whether the feature's variation survives rounding in this precision. */
  private def varies(value: ElementStats): Boolean =
    value.deviation > value.mean.abs / (4 * maxMeanToScale).max(1 << 20)

  private def scaleOf(value: ElementStats): Double =
    if (varies(value)) value.deviation.max(value.mean.abs / maxMeanToScale) else value.magnitude

  /**
   * Recognises features such as the border pixels of a normalised image, which hardly vary while
   * the middle does.
   */
  private def isBackground(value: ElementStats): Boolean =
    stats.isWide && stats.maxDeviation >= Small && value.mean.abs <= 1 &&
      value.mean.abs > 2 * value.deviation
}

private[train] object FeatureScaling {

  /**
   * The widest row that is centred. Wider rows may be sparse, and subtracting a mean would make
   * them dense.
   */
  private val MaxCentred: Int = 1024

  /** A feature of a greater magnitude than this needs standardising, even under given weights. */
  private val Large: Double = 8

  /** A feature with a lower deviation than this may be scaled up. */
  private val Small: Double = 0.25

  /** Sparse features and images are scaled up only if their magnitude is below this. */
  private val Tiny: Double = 1.0 / 32

  /**
   * Whether the input needs to be measured, which costs a Spark job. Images and very wide rows are
   * judged by their largest value alone.
   */
  def mayChange(input: Input, largestValue: Double, isFresh: Boolean): Boolean =
    largestValue > Large ||
      isFresh && (largestValue < Small || input.shape.rank == 1 && input.shape.size <= MaxCentred)

  /** The root mean square of the feature's non-zero values. */
  private def nonZeroMagnitude(value: ElementStats): Double =
    if (value.nonZeroShare == 0) 0 else value.magnitude / math.sqrt(value.nonZeroShare)

  /** Whether the feature is a 0/1 flag, or has been scaled to lie from 0 to 1 and uses that range. */
  private def isFraction(value: ElementStats): Boolean =
    value.min >= 0 && value.max <= 1 &&
      (value.deviation >= Small || (value.mean - value.nonZeroShare).abs < 1e-9)
}

package firesteel.train

import firesteel.nn.Precision
import firesteel.nn.plan.{Input, Names}
import firesteel.nn.tensors.Affine

/**
 * Decides which values of one input are standardised, and how.
 *
 * @param isFresh false if the user gave first weights, for which only large values change
 */
private[train] final class FeatureUnits(
    input: Input,
    val spread: Spread,
    precision: Precision,
    isFresh: Boolean) {
  import FeatureUnits._

  /** The model multiplies the features as they are, and then cancels their means. */
  private val mostCancelled: Double = precision match {
    case Precision.BFloat16 => 4
    case Precision.Float => math.pow(2, 19)
    case _ => math.pow(2, 40)
  }

  /** Of the values that are mostly 0. In a wide row, they share a unit. */
  private val sparseSize: Double =
    spread.values.filter(_.isMostlyZero).map(sizeWhenFilled).foldLeft(0.0)(_ max _)

  /** A value that varies less is drowned by those that stay as they are. */
  private val leastDeviation: Double =
    spread.values.filter(_.magnitude <= Large).map(_.deviation / 8).foldLeft(Small)(_ max _)

  /** The scale and the shift of each value that changes. */
  private val units: IndexedSeq[Option[(Double, Double)]] = spread.values.map { value =>
    if (value.magnitude > Large) Some(scaleOf(value) -> value.mean)
    else if (!isFresh || spread.isPixels || value.filled == 0) None
    else if (input.shape.rank > 1) Some(spread.largest -> 0.0).filter(_ => spread.largest < Tiny)
    else if (value.isMostlyZero) {
      val size = if (spread.isWide) sparseSize else sizeWhenFilled(value)
      Some(size -> 0.0).filter(_ => size < Tiny)
    } else if (!varies(value) || isFraction(value) || isBackground(value)) None
    else if (value.mean.abs > 2 * value.deviation.min(1)) Some(scaleOf(value) -> value.mean)
    else Some(value.deviation -> 0.0).filter(_ => value.deviation < leastDeviation)
  }

  def isLarge: Boolean = spread.largest > Large
  def isOrdinary: Boolean = units.forall(_.isEmpty) || !java.lang.Double.isFinite(spread.largest)

  /** From standard units to the features, the best first. */
  def maps: Seq[Affine] = {
    val centred = Standardizer.rounded(units.map(_.getOrElse(1.0 -> 0.0)))
    val scaled = Standardizer.rounded(units.zip(spread.values).map { case (unit, value) =>
      unit.fold(1.0) { case (scale, shift) => if (shift == 0) scale else value.magnitude } -> 0.0
    })
    Seq(centred).filter(_ => spread.width <= MaxCentred) ++
      Seq(scaled, Standardizer.alike(spread.width, spread.largest, 0))
  }

  /** Refuses a large value that no scale and shift would let a network learn from. */
  def checkLearnable(withoutOutliers: => Spread, labelsHaveOutliers: => Boolean): Unit =
    if (isFresh && isLarge && input.shape.rank == 1 && spread.width <= MaxCentred) {
      val inner = withoutOutliers
      for ((value, at) <- spread.values.zipWithIndex if value.magnitude > Large) {
        def feature = s"The feature at index $at" +
          (if (input.name == Names.Unnamed) "" else s" of '${input.name}'")
        // From 2^24, a float no longer holds every whole number.
        val isRoundedAway = precision == Precision.Float && value.mean.abs > (1 << 24) &&
          value.deviation > 0 && !varies(value)
        require(
          !isRoundedAway,
          f"$feature is about ${value.mean}%.0f, and varies too little for a float of that size " +
            "to hold. Subtract an offset from it, or set precision to double.")
        val rest = inner.values(at)
        // Outliers that the labels share are what there is to learn.
        require(
          value.isMostlyZero || !value.isWidened(rest, 8) || labelsHaveOutliers,
          f"$feature runs from ${value.least}%.4g to ${value.most}%.4g, but nearly all rows are " +
            f"within ${rest.least}%.4g and ${rest.most}%.4g, and a network could not tell those " +
            "apart. Replace or clip the outliers, which may be codes for a missing value, or " +
            "take the logarithm. To train on it as it is, set standardization to false.")
      }
    }

  private def varies(value: Statistics): Boolean =
    value.deviation > value.mean.abs / (4 * mostCancelled).max(1 << 20)

  private def scaleOf(value: Statistics): Double =
    if (varies(value)) value.deviation.max(value.mean.abs / mostCancelled) else value.magnitude

  /** Such as the border of a normalised image, which hardly varies while the middle does. */
  private def isBackground(value: Statistics): Boolean =
    spread.isWide && spread.widest >= Small && value.mean.abs <= 1 &&
      value.mean.abs > 2 * value.deviation
}

private[train] object FeatureUnits {

  /** Rows that are wider may be sparse, and centring would make them dense. */
  private val MaxCentred: Int = 1024

  /** A magnitude, a deviation, and a magnitude. */
  private val Large: Double = 8
  private val Small: Double = 0.25
  private val Tiny: Double = 1.0 / 32

  /** Images and very wide rows are judged as a whole, which needs no job. */
  def mayChange(input: Input, largestValue: Double, isFresh: Boolean): Boolean =
    largestValue > Large ||
      isFresh && (largestValue < Small || input.shape.rank == 1 && input.shape.size <= MaxCentred)

  private def sizeWhenFilled(value: Statistics): Double =
    if (value.filled == 0) 0 else value.magnitude / math.sqrt(value.filled)

  /** A flag, or a value that was scaled to lie from 0 to 1 and uses that range. */
  private def isFraction(value: Statistics): Boolean =
    value.least >= 0 && value.most <= 1 &&
      (value.deviation >= Small || (value.mean - value.filled).abs < 1e-9)
}

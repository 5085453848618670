package firesteel.train

import firesteel.nn._
import firesteel.nn.plan.{Input, Node}
import firesteel.nn.tensors.Affine
import firesteel.objective.{Objective, Regression, ScaledRegression}
import firesteel.task.NetworkSpec

/**
 * Measures the features and a regression's labels, and chooses a [[Scaling]] for those that are far
 * from a mean of 0 and a deviation of 1. A scale is used only if the network's first or last layers
 * can absorb it into their weights afterwards, which is called folding.
 *
 * @param givenLayers if the user gave initial weights, finds the layers that those weights cover
 */
private[firesteel] final class Standardizer(
    spec: NetworkSpec,
    objective: Objective,
    givenLayers: Option[() => Seq[Node]]) {
  import Standardizer._

  private val inputs = spec.plan.inputs
  private val folding = new Folding(spec.graph)

  /** Whether training starts from random weights. */
  private val isFresh = givenLayers.isEmpty

  /**
   * How far labels may be from 1 in size before they are scaled. Initial weights may come with a
   * learning rate that suits them, so only very distant labels are scaled then.
   */
  private val slack: Double = if (isFresh) 1 else 8

  private val regression: Option[Regression] =
    Some(objective).collect {
      case plain: Regression if plain.targetShape.size <= MaxWidth => plain
    }

  /**
   * Measures the rows with Spark jobs, and chooses the scaling. It throws for features or labels
   * that the network could not learn from.
   */
  private[train] def scaling(data: TrainingData): Scaling = {
    val measured = inputs.indices.filter { at =>
      !inputs(at).isIds && inputs(at).shape.size <= MaxWidth &&
      FeatureScaling.mayChange(inputs(at), data.largestFeature, isFresh)
    }
    val labelled = regression.filter { _ =>
      measured.nonEmpty || !data.isAutoencoded || LabelRangeCheck.isBounded(folding.lastLayer)
    }
    val parts = measured.map(inputPart) ++ labelled.map(plain => labelPart(plain.targetShape))
    val allStats = if (parts.isEmpty) Nil else VectorStats.of(data.blocks, parts)
    val labels = labelled.map(new Labels(data, _, allStats.last))
    labels.foreach(found => LabelRangeCheck.checkRange(folding.lastLayer, found.whole))

    val needScaling = measured.zip(allStats)
      .map { case (at, stats) =>
        at -> new FeatureScaling(inputs(at), stats, spec.precision, isFresh)
      }
      .filterNot(_._2.isOrdinary)
    val inputScalings = needScaling.flatMap { case (at, featureScaling) =>
      val folded =
        firstFolded(featureScaling.maps.map(_.inverse))(folding.beforeInput(inputs(at), _))
      if (folded.isEmpty) checkUnscaled(inputs(at), featureScaling.stats)
      else {
        featureScaling.checkLearnable(
          VectorStats.withoutOutliers(data.blocks, inputPart(at), featureScaling.stats),
          labels.exists(_.haveOutliers))
      }
      folded.map(at -> _)
    }.toMap
    // If a large input reaches the output unscaled, the output already has the labels' size.
    def carriesLabels: Boolean = needScaling.exists { case (at, featureScaling) =>
      featureScaling.isLarge && !inputScalings.contains(at) && !folding.isNormalised(inputs(at)) &&
      16 * featureScaling.stats.maxMagnitude > allStats.last.maxMagnitude
    }
    val labelScaling =
      labels.filter(_ => !carriesLabels && (needScaling.nonEmpty || !data.isAutoencoded)).flatMap(
        folded)
    if (inputScalings.isEmpty && labelScaling.isEmpty) new Scaling(objective)
    else joined(inputScalings, labelScaling)
  }

  private def inputPart(at: Int): VectorStats.Part =
    VectorStats.Part(inputs(at).shape.size, _.inputs(at))

  /** Refuses large features that no layer can scale because they enter a residual connection. */
  private def checkUnscaled(input: Input, stats: VectorStats): Unit = require(
    !isFresh || stats.maxMagnitude < 100 || !folding.entersResidual(input),
    f"The features are up to ${stats.maxMagnitude}%.4g in size, and a Sum passes them to " +
      "layers that cannot scale them. Start the network with a Linear or a BatchNorm, or scale " +
      "the features. To train it as it is, set standardization to false.")

  /** Combines the scalings of the inputs and of the labels. */
  private def joined(inputScalings: Map[Int, Folded], labelScaling: Option[Folded]): Scaling = {
    val folds = (inputs.indices.flatMap(inputScalings.get) ++ labelScaling).flatMap(_.folds)
    val scaled =
      for (plain <- regression; labels <- labelScaling)
        yield ScaledRegression(plain, labels.map.scales)
    val rows = new BlockScaler(
      inputScalings.map { case (at, folded) => at -> folded.map },
      labelScaling.map(_.map.inverse),
      objective.targetShape)
    def initialFolds(): Seq[Fold] = {
      val indices = givenLayers.toSeq.flatMap(_()).map(_.index).toSet
      folds.filter(fold => indices(fold.node.index)).map(_.inverse) ++ labelScaling.toSeq.flatMap(
        _.start)
    }
    new Scaling(scaled.getOrElse(objective), Some(rows), folds, () => initialFolds())
  }

  /** Chooses the labels' scaling, if they need one and the last layers can absorb it. */
  private def folded(labels: Labels): Option[Folded] = {
    // The absolute and Huber losses are robust to outliers, so outliers must not set their scale.
    val stats =
      if (labels.plain.loss == Loss.SquaredError || isOrdinary(labels.whole)) labels.whole
      else labels.trimmed
    if (isOrdinary(stats)) None
    else {
      val (shifted, unshifted) = labelMaps(stats)
      firstFolded(shifted)(folding.afterOutput).orElse(startedAtMean(stats)).orElse {
        val scaled = firstFolded(unshifted)(folding.afterOutput)
        if (isFresh && scaled.isEmpty) LabelRangeCheck.checkUnscaled(folding.lastLayer, stats)
        else if (isFresh) LabelRangeCheck.checkUnshifted(folding.lastLayer, stats)
        scaled
      }
    }
  }

  /**
   * A shift cannot be folded through a last layer such as `ReLU`. The labels are then only scaled,
   * and the bias before that layer is initialised to their mean.
   */
  private def startedAtMean(stats: VectorStats): Option[Folded] = {
    def started(map: Affine, folds: Seq[Fold]): Option[Folded] = {
      val means = new Affine(Array.fill(map.size)(1.0), map.inverse.shifts.map(-_))
      folding.beforeActivation(means).map(Folded(map.unshifted, folds, _))
    }
    val scaled = byLabel(stats)(label => label.deviation.max(label.mean.abs / 1024), _.mean)
    if (!isFresh) None
    else folding.afterOutput(scaled.unshifted) match {
      case Some(folds) => started(scaled, folds)
      case None =>
        val unscaled = started(byLabel(stats)(_ => 1, _.mean), Nil)
        if (unscaled.nonEmpty) LabelRangeCheck.checkUnscaled(folding.lastLayer, stats)
        unscaled
    }
  }

  /** Whether the labels can be trained on as they are. */
  private def isOrdinary(labels: VectorStats): Boolean = {
    val isNearOne = labels.maxMagnitude <= 2 * slack && labels.maxDeviation >= 0.25 / slack
    val isCentred =
      !isFresh || labels.isPixels || labels.values.forall(_.mean.abs <= 1.25 * labels.maxDeviation)
    val cannotBeScaled = labels.maxMagnitude == 0 || !java.lang.Double.isFinite(labels.maxMagnitude)
    cannotBeScaled || (isNearOne && isCentred && !needSeparateScales(labels))
  }

  /**
   * Whether each element of the label needs its own scale. With one shared scale, an element that
   * varies far less than another would not be learned.
   */
  private def needSeparateScales(labels: VectorStats): Boolean =
    labels.width <= MaxSeparateScales && {
      val deviations = labels.values.filter(_.varies).map(_.deviation)
      deviations.exists(smaller => deviations.exists(_ > 16 * slack * smaller))
    }

  /**
   * A map from standardised to raw labels. All elements share the largest scale, unless they need
   * separate ones.
   */
  private def byLabel(stats: VectorStats)(
      scale: ElementStats => Double,
      shift: ElementStats => Double): Affine = {
    val maxDeviation = stats.values.map(scale).reduce(_ max _)
    val apart = needSeparateScales(stats)
    rounded(stats.values.map { label =>
      (if (apart && scale(label) > 0) scale(label) else maxDeviation) -> shift(label)
    })
  }

  /**
   * Candidate maps from standardised to raw labels, the best first: those with a shift, and those
   * without one.
   */
  private def labelMaps(stats: VectorStats): (Seq[Affine], Seq[Affine]) = {
    def deviation(label: ElementStats): Double = label.deviation.max(label.resolution)
    val mean = stats.values.map(_.mean).sum / stats.width
    val overall =
      stats.values.map(label => math.hypot(deviation(label), label.mean - mean)).reduce(_ max _)
    Seq(byLabel(stats)(deviation, _.mean), uniform(stats.width, overall, mean)) ->
      Seq(byLabel(stats)(_.magnitude, _ => 0), uniform(stats.width, stats.maxMagnitude, 0))
  }
}

private object Standardizer {

  /** Wider rows are hashed features or images, whose values are small, and are not measured. */
  private val MaxWidth: Int = 1 << 16

  /** A label with more elements is taken to be pixels or sensor readings, which share a unit. */
  private val MaxSeparateScales: Int = 64

  /**
   * A map that the network can absorb. An input's goes from raw to standardised values, and the
   * labels' goes the other way.
   *
   * @param folds the changes to the trained weights that absorb it
   * @param start the changes to the random initial weights, before training
   */
  private final case class Folded(map: Affine, folds: Seq[Fold], start: Seq[Fold] = Nil)

  /** The statistics of a regression's labels: of all rows, and on demand without outliers. */
  private final class Labels(data: TrainingData, val plain: Regression, val whole: VectorStats) {
    lazy val trimmed: VectorStats =
      VectorStats.trimmed(data.blocks, labelPart(plain.targetShape), whole)
    def haveOutliers: Boolean = whole.values.zip(trimmed.values).exists { case (all, rest) =>
      all.isInflatedByOutliers(rest, 4)
    }
  }

  /** The first of `maps` that the network can absorb. */
  private def firstFolded(maps: Seq[Affine])(fold: Affine => Option[Seq[Fold]]): Option[Folded] =
    maps.flatMap(map => fold(map).map(Folded(map, _))).headOption

  private def labelPart(shape: Shape): VectorStats.Part =
    VectorStats.Part(shape.size, _.targets(shape))

  /** The same scale and shift for every element. */
  private[train] def uniform(width: Int, scale: Double, shift: Double): Affine =
    rounded(Vector.fill(width)(scale -> shift))

  /**
   * Rounds each scale to a power of two, which multiplies exactly, and each shift to sixteenths of
   * its scale. The order in which rows were summed then has no effect, so a resumed or
   * repartitioned fit finds the same scaling.
   */
  private[train] def rounded(scalesAndShifts: IndexedSeq[(Double, Double)]): Affine = {
    val scales =
      scalesAndShifts.map(unit => Math.scalb(1.0, Math.getExponent(unit._1 * math.sqrt(2))))
    val shifts = scalesAndShifts.zip(scales).map { case ((_, shift), scale) =>
      math.rint(16 * shift / scale) * scale / 16
    }
    new Affine(scales.toArray, shifts.toArray)
  }
}

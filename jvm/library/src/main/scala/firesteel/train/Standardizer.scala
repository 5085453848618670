package firesteel.train

import firesteel.nn._
import firesteel.nn.plan.{Input, Node}
import firesteel.nn.tensors.Affine
import firesteel.objective.{Objective, Regression, ScaledRegression}
import firesteel.task.NetworkSpec

/**
 * Chooses the [[Scaling]] of a fit whose features or labels are far from a mean of 0 and a
 * deviation of 1.
 *
 * @param givenLayers finds those whose first weights the user gave, if there are any
 */
private[firesteel] final class Standardizer(
    spec: NetworkSpec,
    objective: Objective,
    givenLayers: Option[() => Seq[Node]]) {
  import Standardizer._

  private val inputs = spec.plan.inputs
  private val folding = new Folding(spec.graph)
  private val isFresh = givenLayers.isEmpty

  /** A user's weights may come with step sizes that suit them, so only far labels are scaled. */
  private val slack: Double = if (isFresh) 1 else 8

  private val regression: Option[Regression] =
    Some(objective).collect {
      case plain: Regression if plain.targetShape.size <= MaxWidth => plain
    }

  private[train] def scaling(data: TrainingData): Scaling = {
    val measured = inputs.indices.filter { at =>
      !inputs(at).isIds && inputs(at).shape.size <= MaxWidth &&
      FeatureUnits.mayChange(inputs(at), data.largestFeature, isFresh)
    }
    val labelled = regression.filter { _ =>
      measured.nonEmpty || !data.isAutoencoded || LabelReach.isBounded(folding.lastLayer)
    }
    val parts = measured.map(inputPart) ++ labelled.map(plain => labelPart(plain.targetShape))
    val spreads = if (parts.isEmpty) Nil else Spread.of(data.blocks, parts)
    val labels = labelled.map(new Labels(data, _, spreads.last))
    labels.foreach(found => LabelReach.checkRange(folding.lastLayer, found.whole))

    val far = measured.zip(spreads)
      .map { case (at, spread) =>
        at -> new FeatureUnits(inputs(at), spread, spec.precision, isFresh)
      }
      .filterNot(_._2.isOrdinary)
    val ofInputs = far.flatMap { case (at, units) =>
      val folded = firstFolded(units.maps.map(_.inverse))(folding.beforeInput(inputs(at), _))
      if (folded.isEmpty) checkUnscaled(inputs(at), units.spread)
      else {
        units.checkLearnable(
          Spread.withoutOutliers(data.blocks, inputPart(at), units.spread),
          labels.exists(_.haveOutliers))
      }
      folded.map(at -> _)
    }.toMap
    // A large input that reaches the output unscaled gives it the labels' size already.
    def carriesLabels: Boolean = far.exists { case (at, units) =>
      units.isLarge && !ofInputs.contains(at) && !folding.isNormalised(inputs(at)) &&
      16 * units.spread.largest > spreads.last.largest
    }
    val ofLabels =
      labels.filter(_ => !carriesLabels && (far.nonEmpty || !data.isAutoencoded)).flatMap(folded)
    if (ofInputs.isEmpty && ofLabels.isEmpty) new Scaling(objective) else joined(ofInputs, ofLabels)
  }

  private def inputPart(at: Int): Spread.Part = Spread.Part(inputs(at).shape.size, _.inputs(at))

  private def checkUnscaled(input: Input, spread: Spread): Unit = require(
    !isFresh || spread.largest < 100 || !folding.entersResidual(input),
    f"The features are up to ${spread.largest}%.4g in size, and a Sum passes them to layers that " +
      "cannot scale them. Start the network with a Linear or a BatchNorm, or scale the features. " +
      "To train it as it is, set standardization to false.")

  private def joined(ofInputs: Map[Int, Folded], ofLabels: Option[Folded]): Scaling = {
    val folds = (inputs.indices.flatMap(ofInputs.get) ++ ofLabels).flatMap(_.folds)
    val scaled =
      for (plain <- regression; labels <- ofLabels) yield ScaledRegression(plain, labels.map.scales)
    val rows = new BlockScaler(
      ofInputs.map { case (at, folded) => at -> folded.map },
      ofLabels.map(_.map.inverse),
      objective.targetShape)
    def ofFirstWeights(): Seq[Fold] = {
      val indices = givenLayers.toSeq.flatMap(_()).map(_.index).toSet
      folds.filter(fold => indices(fold.node.index)).map(_.inverse) ++ ofLabels.toSeq.flatMap(
        _.start)
    }
    new Scaling(scaled.getOrElse(objective), Some(rows), folds, () => ofFirstWeights())
  }

  private def folded(labels: Labels): Option[Folded] = {
    // The other losses shrug outliers off, so these must not set the scale either.
    val spread =
      if (labels.plain.loss == Loss.SquaredError || isOrdinary(labels.whole)) labels.whole
      else labels.trimmed
    if (isOrdinary(spread)) None
    else {
      val (shifted, unshifted) = labelMaps(spread)
      firstFolded(shifted)(folding.afterOutput).orElse(startedAtMean(spread)).orElse {
        val scaled = firstFolded(unshifted)(folding.afterOutput)
        if (isFresh && scaled.isEmpty) LabelReach.checkUnscaled(folding.lastLayer, spread)
        else if (isFresh) LabelReach.checkUnshifted(folding.lastLayer, spread)
        scaled
      }
    }
  }

  /** No shift passes a last layer such as `ReLU`, so the bias before it starts at the mean. */
  private def startedAtMean(spread: Spread): Option[Folded] = {
    def started(map: Affine, folds: Seq[Fold]): Option[Folded] = {
      val means = new Affine(Array.fill(map.size)(1.0), map.inverse.shifts.map(-_))
      folding.beforeRamp(means).map(Folded(map.unshifted, folds, _))
    }
    val scaled = byLabel(spread)(label => label.deviation.max(label.mean.abs / 1024), _.mean)
    if (!isFresh) None
    else folding.afterOutput(scaled.unshifted) match {
      case Some(folds) => started(scaled, folds)
      case None =>
        val unscaled = started(byLabel(spread)(_ => 1, _.mean), Nil)
        if (unscaled.nonEmpty) LabelReach.checkUnscaled(folding.lastLayer, spread)
        unscaled
    }
  }

  private def isOrdinary(labels: Spread): Boolean = {
    val isNearOne = labels.largest <= 2 * slack && labels.widest >= 0.25 / slack
    val isCentred =
      !isFresh || labels.isPixels || labels.values.forall(_.mean.abs <= 1.25 * labels.widest)
    val cannotBeScaled = labels.largest == 0 || !java.lang.Double.isFinite(labels.largest)
    cannotBeScaled || (isNearOne && isCentred && !haveUnlikeUnits(labels))
  }

  /** With one scale for all, a label that varies far less than another would not be learned. */
  private def haveUnlikeUnits(labels: Spread): Boolean = labels.width <= MaxUnlikeLabels && {
    val deviations = labels.values.filter(_.varies).map(_.deviation)
    deviations.exists(least => deviations.exists(_ > 16 * slack * least))
  }

  private def byLabel(spread: Spread)(
      scale: Statistics => Double,
      shift: Statistics => Double): Affine = {
    val widest = spread.values.map(scale).reduce(_ max _)
    val apart = haveUnlikeUnits(spread)
    rounded(spread.values.map { label =>
      (if (apart && scale(label) > 0) scale(label) else widest) -> shift(label)
    })
  }

  /** From standard units to the labels, with a shift and without, the best first. */
  private def labelMaps(spread: Spread): (Seq[Affine], Seq[Affine]) = {
    def deviation(label: Statistics): Double = label.deviation.max(label.resolution)
    val mean = spread.values.map(_.mean).sum / spread.width
    val overall =
      spread.values.map(label => math.hypot(deviation(label), label.mean - mean)).reduce(_ max _)
    Seq(byLabel(spread)(deviation, _.mean), alike(spread.width, overall, mean)) ->
      Seq(byLabel(spread)(_.magnitude, _ => 0), alike(spread.width, spread.largest, 0))
  }
}

private object Standardizer {

  /** Rows that are wider are hashed features or images, whose values are small. */
  private val MaxWidth: Int = 1 << 16

  /** More labels than this are pixels or readings, which share a unit. */
  private val MaxUnlikeLabels: Int = 64

  /** @param start changes the drawn weights before training */
  private final case class Folded(map: Affine, folds: Seq[Fold], start: Seq[Fold] = Nil)

  private final class Labels(data: TrainingData, val plain: Regression, val whole: Spread) {
    lazy val trimmed: Spread = Spread.trimmed(data.blocks, labelPart(plain.targetShape), whole)
    def haveOutliers: Boolean = whole.values.zip(trimmed.values).exists { case (all, rest) =>
      all.isWidened(rest, 4)
    }
  }

  private def firstFolded(maps: Seq[Affine])(fold: Affine => Option[Seq[Fold]]): Option[Folded] =
    maps.flatMap(map => fold(map).map(Folded(map, _))).headOption

  private def labelPart(shape: Shape): Spread.Part =
    Spread.Part(shape.size, _.targets(shape))

  private[train] def alike(width: Int, scale: Double, shift: Double): Affine =
    rounded(Vector.fill(width)(scale -> shift))

  /**
   * Scales become powers of two, which multiply exactly, and shifts sixteenths of them. So the
   * order in which the rows were summed changes no bit, and a resumed fit finds the same units.
   */
  private[train] def rounded(units: IndexedSeq[(Double, Double)]): Affine = {
    val scales = units.map(unit => Math.scalb(1.0, Math.getExponent(unit._1 * math.sqrt(2))))
    val shifts = units.zip(scales).map { case ((_, shift), scale) =>
      math.rint(16 * shift / scale) * scale / 16
    }
    new Affine(scales.toArray, shifts.toArray)
  }
}

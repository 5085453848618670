package firesteel.tabular

import java.util.Arrays

import org.apache.commons.math3.distribution.NormalDistribution
import org.apache.spark.ml.linalg.{Vector, Vectors}

import firesteel.nn.{Loss, Shape}
import firesteel.objective.Classification
import firesteel.tabular.encoding.{ClassTarget, Flags, Quantities, Quantity, Target, TrendValue}

/**
 * The prediction task of a table's model: what one member of the ensemble outputs for a row, and
 * the loss and the metric that judge those outputs. A member is one of the small networks whose
 * outputs the model averages.
 */
private[firesteel] sealed abstract class Goal extends Serializable {
  def target: Target
  def loss: Loss

  /** The outputs for a row of which nothing is known. Training starts from them. */
  def prior: IndexedSeq[Double]

  final def outputs: Int = prior.length

  /** How many rows tell as much about the label as one row would if the classes were balanced. */
  def dilution: Double = 1

  /** Turns a row's label into the values that the loss takes, followed by the `metricTargets`. */
  def targetOf(label: Vector, trendInput: Array[Double]): Vector = label

  /** How many values at the end of a target are read by the metric, and not by the loss. */
  def metricTargets: Int = 0

  def metricName: String

  /** One row's term of the metric. `metric` is applied to the mean of these. */
  def metricPart(output: Array[Double], target: Array[Double]): Double
  def metric(mean: Double): Double

  /** A row's log loss or squared error, by which feature importances are measured. */
  def error(modelOutput: Array[Double], label: Vector): Double
}

/** Classification, with one class for each row or with several labels. The outputs are logits. */
private[firesteel] final class ClassGoal(val target: ClassTarget, givenWeights: Seq[Double])
    extends Goal {

  /** The user's `classWeights`, with one for each class that training saw. */
  private val classWeights: Seq[Double] = target.perClass(givenWeights)
  val hasSeveralLabels: Boolean = target.isInstanceOf[Flags]
  private val hasSoftmax: Boolean = !hasSeveralLabels && target.shares.length > 2

  /** The logits of the classes' shares. Two classes have a single logit, that of the second. */
  override val prior: IndexedSeq[Double] = {
    val shares = target.shares.map(_.max(ClassGoal.LeastShare).min(1 - ClassGoal.LeastShare))
    if (hasSoftmax) shares.map(math.log)
    else shares.drop(if (hasSeveralLabels) 0 else 1).map(share => math.log(share / (1 - share)))
  }

  /** The loss, and the way from logits to probabilities and decisions. */
  val classification: Classification =
    if (hasSeveralLabels) Classification.ofLabels(Shape(outputs), classWeights)
    else {
      val name = if (hasSoftmax) Classification.CrossEntropy else Classification.BinaryCrossEntropy
      Classification(name, Shape(outputs), smoothing = 0, classWeights)
    }

  override def loss: Loss = classification.loss

  /** The variance that the classes would have if they were balanced, over the one they have. */
  override def dilution: Double = {
    val variances = target.shares.map(share => share * (1 - share))
    val even = if (hasSeveralLabels) variances.length / 4.0 else 1 - 1.0 / variances.length
    (even / variances.sum).max(1)
  }

  override def metricName: String = classification.metricName
  override def metric(mean: Double): Double = mean

  override def metricPart(output: Array[Double], label: Array[Double]): Double =
    classification.rowAccuracy(output, label, 0)

  override def error(output: Array[Double], label: Vector): Double = {
    val shares = classification.probabilities(output)
    def logLoss(share: Double): Double = -math.log(share.max(ClassGoal.LeastShare))
    // With several labels, |1 - label - share| is the probability given to the true value.
    if (!hasSeveralLabels) logLoss(shares(label(0).toInt))
    else shares.indices.map(at => logLoss((1 - label(at) - shares(at)).abs)).sum / outputs
  }
}

private object ClassGoal {

  /** Probabilities are kept above this, so that their logarithms are finite. */
  private val LeastShare: Double = 1e-12
}

/**
 * Regression, with optional quantiles. A target is one number of the label. A member outputs a
 * score for each target, and then each target's quantiles, all on a standardised scale.
 *
 * The model outputs the members' mean followed by its trend input, which holds the numbers that the
 * linear `Trend` reads. From both, this class restores the label's own unit. `Quantity` defines the
 * transforms, including the warp, which tames skewed labels.
 *
 * @param point the loss of the prediction itself, as opposed to that of its quantiles
 */
private[firesteel] final class NumberGoal(val target: Quantities, point: Loss) extends Goal {
  val targets: Int = target.each.length
  val quantilesEach: Int = target.levels.length

  /** The standard normal distribution's quantiles at the levels. */
  val normalScores: IndexedSeq[Double] =
    target.levels.map(new NormalDistribution(null, 0, 1).inverseCumulativeProbability).toVector

  override val prior: IndexedSeq[Double] = scala.Vector.fill(targets * (1 + quantilesEach))(0.0)

  /** Whether the loss needs each label twice: as it is for the mean, and warped for the quantiles. */
  private val separateTargets: Boolean =
    quantilesEach > 0 && !target.isPointWarped && target.each.exists(_.warp.nonEmpty)

  /** How many values at the start of a target the loss reads. */
  private val lossTargets: Int = if (separateTargets) 2 * targets else targets

  /**
   * If the labels cannot be restored from the loss's targets, the metric also gets each label's
   * standard score and its trend's level.
   */
  override val metricTargets: Int =
    if (target.isPointWarped || target.each.exists(_.trend.hasLevel)) 2 * targets else 0

  override def loss: Loss =
    if (quantilesEach == 0) point else Loss.WithQuantiles(point, target.levels, separateTargets)

  /**
   * Its parts each have a value for every target: the point's score, any warped score for the
   * quantiles, and for the metric any standard score and trend level.
   */
  override def targetOf(label: Vector, trendInput: Array[Double]): Vector = {
    val all = new Array[Double](lossTargets + metricTargets)
    for (at <- 0 until targets) {
      val quantity = target.each(at)
      val level = quantity.trend.at(trendInput, 0).level
      val detrended = quantity.trend.removed(label(at), level)
      all(at) =
        if (target.isPointWarped) quantity.warped(detrended) else quantity.standard(detrended)
      if (separateTargets) all(targets + at) = quantity.warped(detrended)
      if (metricTargets > 0) {
        all(lossTargets + at) = quantity.standard(detrended)
        all(lossTargets + targets + at) = level / levelUnit(quantity)
      }
    }
    Vectors.dense(all)
  }

  /** Each target's prediction, in the label's own unit. */
  def prediction(modelOutput: Array[Double]): Array[Double] = Array.tabulate(targets) { at =>
    val quantity = target.each(at)
    quantity.restored(detrendedPoint(modelOutput, at), quantity.trend.at(modelOutput, outputs))
  }

  /** Each target's quantiles. Sorting fixes any that cross, and never makes their loss worse. */
  def quantiles(modelOutput: Array[Double]): Array[Double] =
    Array.range(0, targets).flatMap { at =>
      val quantity = target.each(at)
      val trend =
        quantity.trend.stopped(
          quantity.trend.at(modelOutput, outputs),
          detrendedPoint(modelOutput, at))
      val first = targets + at * quantilesEach
      val scores = Arrays.copyOfRange(modelOutput, first, first + quantilesEach)
      Arrays.sort(scores)
      val widening = quantity.drift.fold(0.0)(_.at(modelOutput, outputs))
      Array.tabulate(quantilesEach) { level =>
        val score = scores(level) + widening * normalScores(level)
        quantity.restored(quantity.fromWarped(score), trend, normalScores(level))
      }
    }

  override def metricName: String = "RMSE"
  override def metric(mean: Double): Double = math.sqrt(mean)

  /** The squared error in the label's own unit. `scores` is a target that `targetOf` has made. */
  override def metricPart(output: Array[Double], scores: Array[Double]): Double = meanSquare { at =>
    val quantity = target.each(at)
    val level =
      if (metricTargets > 0) scores(lossTargets + targets + at) * levelUnit(quantity) else 0
    val standard = scores(if (metricTargets > 0) lossTargets + at else at)
    quantity.restored(detrendedPoint(output, at), TrendValue(level, 0, 0)) -
      quantity.trend.restored(quantity.fromStandard(standard), level)
  }

  override def error(modelOutput: Array[Double], label: Vector): Double = {
    val predicted = prediction(modelOutput)
    meanSquare(at => predicted(at) - label(at))
  }

  /** For each of a member's outputs, the value in the target that the loss compares it with. */
  def observed(scores: Array[Double]): Array[Double] = Array.tabulate(outputs) { at =>
    scores(if (at < targets) at else lossTargets - targets + targetOfQuantile(at))
  }

  /** The target to which a quantile's output belongs. */
  private def targetOfQuantile(output: Int): Int = (output - targets) / quantilesEach

  /** The prediction for the target `at`, in the label's unit but still without its trend. */
  private def detrendedPoint(output: Array[Double], at: Int): Double =
    if (target.isPointWarped) target.each(at).fromWarped(output(at))
    else target.each(at).fromStandard(output(at))

  /** The unit in which a trend's level travels, which keeps it within a float's range. */
  private def levelUnit(quantity: Quantity): Double =
    if (quantity.trend.isRelative) 1 else quantity.deviation

  /** The mean over the targets of their squared `error`. */
  private def meanSquare(error: Int => Double): Double = {
    var sum = 0.0
    for (at <- 0 until targets) sum += math.pow(error(at), 2)
    sum / targets
  }
}

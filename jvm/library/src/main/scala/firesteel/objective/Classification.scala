package firesteel.objective

import java.util.Arrays

import org.apache.spark.ml.linalg.{Vector, Vectors}

import firesteel.data.{InvalidRow, LabelledBlock, ResolvedColumn, Source}
import firesteel.nn.{Loss, NativeTensor, Network, Shape}

/**
 * The objective of a network whose outputs are logits. It also turns them into a model's raw
 * scores, probabilities and predictions.
 */
private[firesteel] sealed abstract class Classification(logitLoss: Loss, output: Shape)
    extends Objective(logitLoss, output) {
  def classes: Int

  /** The value of `rawPrediction`, with a score for each class. It may be `logits` itself. */
  def raw(logits: Array[Double]): Array[Double] = logits

  /** Turns the scores of `raw` into probabilities, by a softmax or by a sigmoid of each. */
  def probabilitiesInPlace(raw: Array[Double]): Array[Double]

  /**
   * The prediction, in the label's form: a class index or, for several labels, a 0 or a 1 for each.
   * It throws [[InvalidRow]] if the logits give no probabilities.
   */
  final def decide(logits: Array[Double], thresholds: Option[Array[Double]]): Array[Double] = {
    InvalidRow.unless(
      hasProbabilities(logits),
      "The network's scores for a row are NaN or infinite, so it has no class. Its features are " +
        "not finite, or so large that a layer overflows. Impute or scale them, or drop the row.")
    choose(logits, thresholds)
  }

  /** Implements `decide`, for logits that are known to give probabilities. */
  protected def choose(logits: Array[Double], thresholds: Option[Array[Double]]): Array[Double]

  /** Whether no probability would be NaN. */
  protected def hasProbabilities(logits: Array[Double]): Boolean =
    !Classification.largest(logits).isNaN

  final def probabilities(logits: Array[Double]): Array[Double] =
    probabilitiesInPlace(raw(logits).clone())

  final def checkThresholds(thresholds: Array[Double]): Unit =
    require(
      thresholds.length == classes,
      s"There are $classes classes, but thresholds has length ${thresholds.length}. " +
        "Give one for each class.")

  final override def metricName: String = "accuracy"

  final override def metricSum(
      network: Network,
      outputs: NativeTensor,
      block: LabelledBlock,
      weights: Array[Double]): Double = {
    val logits = outputs.toDense.values
    val labels = block.targets(targetShape).toDense.values
    val width = outputs.shape.size
    var sum = 0.0
    for (row <- weights.indices) {
      val rowLogits = Arrays.copyOfRange(logits, row * width, (row + 1) * width)
      sum += weights(row) * rowAccuracy(rowLogits, labels, row)
    }
    sum
  }

  /**
   * The fraction of one row's labels that are predicted correctly. A row with NaN logits counts as
   * wrong, and its loss shows why. `logits` are those of this row alone, but `labels` holds all
   * rows end to end.
   */
  final def rowAccuracy(logits: Array[Double], labels: Array[Double], row: Int): Double =
    if (!hasProbabilities(logits)) 0.0
    else {
      val decided = choose(logits, None)
      val hits = decided.indices.count(at => decided(at) == labels(row * decided.length + at))
      hits.toDouble / decided.length
    }
}

private[firesteel] object Classification {
  val CrossEntropy: String = "crossEntropy"
  val BinaryCrossEntropy: String = "binaryCrossEntropy"

  /** The objective for the param `loss`. `weights` is empty, or has one for each class or label. */
  def apply(
      loss: String,
      output: Shape,
      smoothing: Double,
      weights: Seq[Double]): Classification = {
    val classes = if (loss == BinaryCrossEntropy && output.size == 1) 2 else output.size
    checkWeights(classes, weights)
    if (loss == CrossEntropy) new Multiclass(output, smoothing, weights)
    else if (output.size == 1) new Binary(output, smoothing, weights)
    else new Multilabel(output, smoothing, weights)
  }

  /** The multilabel objective, even for a single output, where `apply` would give two classes. */
  def ofLabels(output: Shape, weights: Seq[Double]): Classification = {
    checkWeights(output.size, weights)
    new Multilabel(output, smoothing = 0, weights)
  }

  private def checkWeights(classes: Int, weights: Seq[Double]): Unit =
    require(
      weights.isEmpty || weights.length == classes,
      s"There are $classes classes, but classWeights has length ${weights.length}. " +
        "Give one for each class.")

  /** Whether this column holds several labels for each row. It refuses one that `loss` cannot take. */
  def hasSeveralLabels(loss: String, label: ResolvedColumn): Boolean = {
    val isList = Source.numbers(label).nonEmpty
    if (loss == BinaryCrossEntropy)
      label.expect(label.isNumeric || isList, s"numeric, ${Source.Numbers}")
    else {
      val advice = if (isList) s"For several labels, set loss to $BinaryCrossEntropy." else ""
      label.expect(label.isNumeric, "numeric", advice)
    }
    isList
  }

  /** The largest value, or NaN if any value is NaN. */
  private[objective] def largest(values: Array[Double]): Double = {
    var found = Double.NegativeInfinity
    var at = 0
    while (at < values.length) {
      found = math.max(found, values(at))
      at += 1
    }
    found
  }

  private[objective] def sigmoidsInPlace(values: Array[Double]): Array[Double] = {
    for (at <- values.indices) values(at) = 1 / (1 + math.exp(-values(at)))
    values
  }
}

/** Each row has one class, and its label is that class's index. */
private sealed abstract class SingleLabel(logitLoss: Loss, output: Shape, weights: Seq[Double])
    extends Classification(logitLoss, output) {

  final override def predictsVectors: Boolean = false

  final override def labels(found: ResolvedColumn): Source = {
    found.expect(
      found.isNumeric,
      "numeric",
      "For several labels, give the network an output for each.")
    Source.number(found).map(checked)
  }

  final override def classWeight(block: LabelledBlock, row: Int): Double =
    if (weights.isEmpty) 1.0
    else {
      val labels = block.targets(targetShape)
      // A block whose labels are mostly 0 is sparse, and stores nothing for those rows.
      val stored = labels.start(row) < labels.start(row + 1)
      weights(if (stored) labels.values(labels.start(row)).toInt else 0)
    }

  /**
   * The class with the highest logit or, with thresholds, the highest ratio of its probability to
   * its threshold.
   */
  final override protected def choose(
      logits: Array[Double],
      thresholds: Option[Array[Double]]): Array[Double] = {
    val scores = thresholds.fold(raw(logits)) { limits =>
      val rowProbabilities = probabilities(logits)
      // Zero over a zero threshold is NaN, and must lose.
      Array.tabulate(limits.length)(k =>
        if (rowProbabilities(k) > 0) rowProbabilities(k) / limits(k) else 0.0)
    }
    Array(Vectors.dense(scores).argmax.toDouble)
  }

  /** Refuses a label that is no class. The messages start with Spark's own words. */
  private def checked(vector: Vector): Vector = {
    val label = Objective.present(vector)(0)
    def refuse(rule: String): Nothing = throw new IllegalArgumentException(
      s"Labels MUST be $rule, but got $label. Number the classes from 0, as StringIndexer does, " +
        s"and give the last layer one output for each, with the loss ${Classification.CrossEntropy}.")
    InvalidRow.unless(
      !label.isInfinite,
      s"Labels MUST be in [0, $classes), but got $label. Drop the row.")
    if (classes == 2 && label != 0 && label != 1) refuse("in {0, 1}")
    if (label < 0 || label >= classes) refuse(s"in [0, $classes)")
    if (label != label.floor) refuse("Integers")
    vector
  }
}

/** Softmax classification, with a logit for each class. */
private final class Multiclass(output: Shape, smoothing: Double, weights: Seq[Double])
    extends SingleLabel(Loss.crossEntropy(smoothing, weights), output, weights) {
  override val classes: Int = output.size

  override protected def hasProbabilities(logits: Array[Double]): Boolean =
    java.lang.Double.isFinite(Classification.largest(logits))

  override def probabilitiesInPlace(raw: Array[Double]): Array[Double] = {
    val largest = Classification.largest(raw)
    var sum = 0.0
    for (k <- raw.indices) {
      raw(k) = math.exp(raw(k) - largest)
      sum += raw(k)
    }
    for (k <- raw.indices) raw(k) /= sum
    raw
  }
}

/**
 * One logit for two classes. The class weights are divided by the first, because the loss weighs
 * only class 1.
 */
private final class Binary(output: Shape, smoothing: Double, weights: Seq[Double])
    extends SingleLabel(
      Loss.binaryCrossEntropy(smoothing, weights.drop(1).map(_ / weights.head)),
      output,
      weights.map(_ / weights.head)) {
  override def classes: Int = 2

  /** The scores `[-z, z]`, as Spark's logistic regression has them. */
  override def raw(logits: Array[Double]): Array[Double] = Array(-logits(0), logits(0))

  override def probabilitiesInPlace(raw: Array[Double]): Array[Double] =
    Classification.sigmoidsInPlace(raw)
}

/** A logit for each of several labels, any number of which may hold for a row. */
private final class Multilabel(output: Shape, smoothing: Double, weights: Seq[Double])
    extends Classification(Loss.binaryCrossEntropy(smoothing, weights), output) {
  override val classes: Int = output.size

  override def predictsVectors: Boolean = true

  override def labels(found: ResolvedColumn): Source = {
    val source = Source.numbers(found).getOrElse {
      throw new IllegalArgumentException(
        s"The label is one number, but the network has $classes outputs. Give its last layer one, " +
          s"or set loss to ${Classification.CrossEntropy}.")
    }
    source.map(checked)
  }

  override def probabilitiesInPlace(raw: Array[Double]): Array[Double] =
    Classification.sigmoidsInPlace(raw)

  /** The labels whose probability is above their threshold, or above one half. */
  override protected def choose(
      logits: Array[Double],
      thresholds: Option[Array[Double]]): Array[Double] = {
    val rowProbabilities = probabilities(logits)
    Array.tabulate(classes)(k => if (rowProbabilities(k) > thresholds.fold(0.5)(_(k))) 1.0 else 0.0)
  }

  /** Refuses a label unless it has a 0 or a 1 for each output. */
  private def checked(label: Vector): Vector = {
    Objective.ofSize(classes)(label).foreachActive { (at, value) =>
      require(
        value == 0 || value == 1,
        s"Labels MUST be in {0, 1}, but got $value as label value $at. " +
          "Give each row a 0 or a 1 for every output, not a list of classes.")
    }
    label
  }
}

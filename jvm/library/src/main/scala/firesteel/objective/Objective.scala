package firesteel.objective

import org.apache.spark.ml.linalg.Vector

import firesteel.data.{InvalidRow, LabelledBlock, ResolvedColumn, Source}
import firesteel.nn.{Loss, NativeTensor, Network, Shape}

/**
 * What a network is trained for: how labels are read, the loss, the validation metric, and the form
 * of a prediction. The trainer knows these only through this class, which is sent to every task. In
 * its methods, a `block` is a batch of rows, and `weights` has each row's weight in the loss.
 *
 * @param output the shape of the network's output for one row
 */
private[firesteel] abstract class Objective(val loss: Loss, output: Shape) extends Serializable {
  val targetShape: Shape = loss.targetShape(output)

  /** Reads a label column as targets for the loss, and refuses values that are no valid label. */
  def labels(found: ResolvedColumn): Source

  /**
   * The weight of a row's class, which the mean loss must be divided by. `loss` has already
   * multiplied the row's loss by it.
   */
  def classWeight(block: LabelledBlock, row: Int): Double = 1.0

  /**
   * Runs a block forward and backward, which adds to the network's gradient, and returns the
   * weighted sum of its rows' losses.
   */
  def learn(network: Network, block: LabelledBlock, weights: Array[Double]): Double = {
    network.run(block.inputs, training = true)
    network.backward(loss, block.targets(targetShape), weights)
  }

  /**
   * Scores a block of validation rows, and returns the weighted sums of their losses and of their
   * terms in the metric.
   */
  def validate(
      network: Network,
      block: LabelledBlock,
      lossWeights: Array[Double],
      metricWeights: Array[Double]): (Double, Double) = {
    val outputs = network.run(block.inputs, training = false).head
    val losses = network.measure(loss, outputs, block.targets(targetShape), lossWeights)
    losses -> (if (metricFollowsLoss) losses else metricSum(network, outputs, block, metricWeights))
  }

  /**
   * Whether the validation rows' errors are correlated, so that an epoch may look best by luck.
   * Early stopping then prefers a later epoch that is nearly as good.
   */
  def hasNoisyValidation: Boolean = false

  /** The validation metric's name in the log, such as `accuracy`. */
  def metricName: String

  /** Whether a row's term in the metric equals its loss, so that it need not be computed twice. */
  def metricFollowsLoss: Boolean = false

  /** The weighted sum of the rows' terms in the metric, such as their squared errors. */
  def metricSum(
      network: Network,
      outputs: NativeTensor,
      block: LabelledBlock,
      weights: Array[Double]): Double

  /** The metric, given the mean of the rows' terms. */
  def metric(mean: Double): Double = mean

  /** Whether a prediction is a vector, and not a number. */
  def predictsVectors: Boolean
}

private[objective] object Objective {

  /** Refuses a missing label. The message starts with Spark's own words, which users may search for. */
  def present(label: Vector): Vector = {
    InvalidRow.unless(
      label != null && !(label.size == 1 && label(0).isNaN),
      "Labels MUST NOT be Null or NaN. Drop the rows that have no label.")
    label
  }

  /** Refuses a label unless it has this many values, all finite. */
  def ofSize(size: Int)(label: Vector): Vector = {
    InvalidRow.unless(
      present(label).size == size,
      s"A label has ${label.size} values, but the network has $size outputs. Make them equal.")
    InvalidRow.unlessFinite(label, "label value")
  }
}

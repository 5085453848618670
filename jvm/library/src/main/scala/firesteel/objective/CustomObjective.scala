package firesteel.objective

import firesteel.data.{LabelledBlock, ResolvedColumn, Source}
import firesteel.nn.{Loss, NativeTensor, Network, Shape}

/**
 * Trains with a user's loss. `base` is the built-in objective that it replaces, which still reads
 * the labels and gives the validation metric.
 *
 * This class does not extend [[Regression]], so standardization leaves its labels alone. Scaling
 * them would change what an unknown loss means.
 *
 * @param keepsMetric false where `base` cannot compare the outputs with the label, which makes the
 *   loss itself the metric
 */
private[firesteel] final class CustomObjective(
    base: Objective,
    customLoss: Loss,
    output: Shape,
    keepsMetric: Boolean = true)
    extends Objective(customLoss, output) {
  require(
    targetShape == base.targetShape,
    s"A row's label has the shape ${base.targetShape}, but the loss $loss takes targets of shape " +
      s"$targetShape. Override its targetShape, or check that the param loss suits the labels.")

  override def labels(found: ResolvedColumn): Source = base.labels(found)
  override def predictsVectors: Boolean = base.predictsVectors

  override def metricName: String = if (keepsMetric) base.metricName else "loss"
  override def metricFollowsLoss: Boolean = !keepsMetric
  override def metric(mean: Double): Double = if (keepsMetric) base.metric(mean) else mean

  override def metricSum(
      network: Network,
      outputs: NativeTensor,
      block: LabelledBlock,
      weights: Array[Double]): Double =
    if (keepsMetric) base.metricSum(network, outputs, block, weights)
    else network.measure(loss, outputs, block.targets(targetShape), weights)
}

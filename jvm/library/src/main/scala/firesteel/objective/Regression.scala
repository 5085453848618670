package firesteel.objective

import firesteel.data.{LabelledBlock, ResolvedColumn, Source}
import firesteel.nn.{Loss, NativeTensor, Network, Shape}

/**
 * The objective of a regressor, which trains the network's outputs to equal the label. The
 * prediction is those outputs unchanged, and the validation metric is the RMSE whatever the loss.
 */
private[firesteel] final class Regression(
    regressionLoss: Loss,
    output: Shape,
    val predictsVectors: Boolean)
    extends Objective(regressionLoss, output) {

  override def labels(found: ResolvedColumn): Source = {
    require(
      !Regression.checked(found).isNumeric || targetShape.size == 1,
      s"The label is one number, but the network has ${targetShape.size} outputs. " +
        "Give its last layer one.")
    Source.numberOrNumbers(found).map(Objective.ofSize(targetShape.size))
  }

  override def metricName: String = "RMSE"
  override def metricFollowsLoss: Boolean = loss == Loss.SquaredError

  override def metricSum(
      network: Network,
      outputs: NativeTensor,
      block: LabelledBlock,
      weights: Array[Double]): Double =
    network.measure(Loss.SquaredError, outputs, block.targets(targetShape), weights)

  override def metric(mean: Double): Double = math.sqrt(mean)
}

private[firesteel] object Regression {

  /** Refuses a label column that is not a number, a vector or an array of numbers. */
  def checked(label: ResolvedColumn): ResolvedColumn =
    label.expect(label.isNumeric || Source.numbers(label).nonEmpty, s"numeric, ${Source.Numbers}")
}

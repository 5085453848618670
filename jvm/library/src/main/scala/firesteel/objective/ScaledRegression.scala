package firesteel.objective

import firesteel.data.{LabelledBlock, ResolvedColumn, Source}
import firesteel.nn.{Loss, NativeTensor, Network}

/**
 * A [[Regression]] on labels that standardization has divided by `scales`. It reports its metric in
 * the labels' original units.
 *
 * @param unit the root mean square of `scales`
 */
private[firesteel] final class ScaledRegression private (
    unscaled: Regression,
    scales: Array[Double],
    unit: Double)
    extends Objective(ScaledRegression.inUnits(unscaled.loss, unit), unscaled.targetShape) {

  /**
   * The factor on the training loss, which is 1 except for Huber's. Its gradient is at most its
   * delta, which scaling may have made so small that training would stall.
   */
  private val gain: Double = loss match {
    case Loss.Huber(delta) => 1 / delta.min(1)
    case _ => 1
  }

  /** Converts a validation loss to the labels' original units. */
  val lossFactor: Double = if (loss == Loss.AbsoluteError) unit else unit * unit

  /** Converts a loss that `learn` returned to the labels' original units. */
  def trainingLossFactor: Double = lossFactor / gain

  override def labels(found: ResolvedColumn): Source = unscaled.labels(found)
  override def predictsVectors: Boolean = unscaled.predictsVectors
  override def metricName: String = unscaled.metricName
  override def metric(mean: Double): Double = unscaled.metric(mean)

  override def learn(network: Network, block: LabelledBlock, weights: Array[Double]): Double =
    super.learn(network, block, if (gain == 1) weights else weights.map(_ * gain))

  override def metricSum(
      network: Network,
      outputs: NativeTensor,
      block: LabelledBlock,
      weights: Array[Double]): Double = {
    val predicted = outputs.toDense.values
    val wanted = block.targets(targetShape).toDense.values
    var sum = 0.0
    for (at <- predicted.indices) {
      // The rows lie end to end, with one value for each scale.
      val error = (predicted(at) - wanted(at)) * scales(at % scales.length)
      sum += weights(at / scales.length) * error * error
    }
    sum / scales.length
  }
}

private[firesteel] object ScaledRegression {
  def apply(unscaled: Regression, scales: Array[Double]): ScaledRegression =
    new ScaledRegression(unscaled, scales, math.sqrt(scales.map(s => s * s).sum / scales.length))

  /** The loss for the scaled labels. Huber's delta is in the labels' units, so it is scaled too. */
  private def inUnits(loss: Loss, unit: Double): Loss = loss match {
    case Loss.Huber(delta) => Loss.Huber(delta / unit)
    case other => other
  }
}

package firesteel.objective

import org.apache.spark.ml.linalg.Vectors
import org.apache.spark.sql.functions.lit

import firesteel.data.{LabelledBlock, ResolvedColumn, Source}
import firesteel.nn.{DenseTensor, Loss, NativeTensor, Network, Shape}

/**
 * Trains a network that ends in a restricted Boltzmann machine by contrastive divergence. The
 * likelihood that this maximises cannot be computed, so the loss that it reports is the
 * reconstruction error. The machine outputs that error itself, and `AbsoluteError` against a target
 * of zero passes it on.
 */
private[firesteel] final class Contrast extends Objective(Loss.AbsoluteError, Shape(1)) {

  /** There are no labels. The machine outputs each row's error, so the target is always zero. */
  def targets: Source = Source(lit(0.0), (_, _) => Vectors.dense(0.0))

  override def labels(found: ResolvedColumn): Source = targets

  override def learn(network: Network, block: LabelledBlock, weights: Array[Double]): Double = {
    val errors = network.run(block.inputs, training = true).head.toDense.values
    // The machine's backward pass reads its output gradient as each row's weight.
    network.backward(DenseTensor(block.rows, Shape(1), weights))
    errors.indices.foldLeft(0.0)((sum, row) => sum + errors(row) * weights(row))
  }

  override def metricName: String = "RMSE"
  override def metricFollowsLoss: Boolean = true

  override def metricSum(
      network: Network,
      outputs: NativeTensor,
      block: LabelledBlock,
      weights: Array[Double]): Double =
    network.measure(loss, outputs, block.targets(targetShape), weights)

  /** The machine's error is a mean of squares, so its root is the RMSE. */
  override def metric(mean: Double): Double = math.sqrt(mean)
  override def predictsVectors: Boolean = true
}

package firesteel.objective

import firesteel.data.{Blocks, LabelledBlock, ResolvedColumn, Source}
import firesteel.nn.{DenseTensor, Loss, NativeTensor, Network}

/**
 * Trains a network that embeds texts, with length 1, to solve a [[Ranking]]. The examples are
 * packed [[TextPairs]], so the `Loss` that the base class gets only gives their targets a shape.
 *
 * In training, the pairs of a whole batch are ranked together. In validation each example is ranked
 * by itself, so the result does not depend on how the examples were cut into blocks.
 */
private[firesteel] final class InBatchNegatives(scale: Double)
    extends Objective(Loss.AbsoluteError, TextPairs.TargetShape) {
  import InBatchNegatives._

  override def labels(found: ResolvedColumn): Source =
    throw new UnsupportedOperationException("Pairs of texts have no label.")

  override def learn(network: Network, block: LabelledBlock, weights: Array[Double]): Double = {
    val pairs = weights.indices.flatMap(row => TextPairs.unpacked(block, row, weights(row)))
    val ranking = new Ranking(pairs, scale)
    val (loss, gradient) = ranking.lossAndGradient(embed(network, ranking.texts, training = true))
    network.backward(DenseTensor(gradient.length, network.outputShapes.head, gradient.flatten))
    loss
  }

  override def validate(
      network: Network,
      block: LabelledBlock,
      lossWeights: Array[Double],
      metricWeights: Array[Double]): (Double, Double) = {
    val (losses, hits) = lossWeights.indices.map { row =>
      val ranking = new Ranking(TextPairs.unpacked(block, row, weight = 1), scale)
      val parts = Blocks.group(ranking.texts.iterator, network.plan, training = false)(
        _ => 0L,
        _.inputs.toArray)
      val embeddings = parts.flatMap(embed(network, _, training = false).iterator).toArray
      val (loss, recall) = ranking.lossAndHits(embeddings, RecallAt)
      (lossWeights(row) * loss, metricWeights(row) * recall)
    }.unzip
    losses.sum -> hits.sum
  }

  override def metricName: String = s"recall at $RecallAt"

  override def metricSum(
      network: Network,
      outputs: NativeTensor,
      block: LabelledBlock,
      weights: Array[Double]): Double =
    validate(network, block, weights, weights)._2

  override def predictsVectors: Boolean = true
}

private object InBatchNegatives {
  private val RecallAt: Int = 10

  private def embed(
      network: Network,
      texts: IndexedSeq[TokenisedText],
      training: Boolean): Array[Array[Double]] = {
    val inputs =
      Blocks.stackInputs(texts.map(_.inputs.toArray), network.plan.inputs, network.precision)
    val outputs = network.run(inputs, training).head.toDense
    outputs.values.grouped(outputs.shape.size).toArray
  }
}

package firesteel.train.rounds

import firesteel.nn.Slice
import firesteel.nn.plan.Plan
import firesteel.nn.tensors.Values

/**
 * Combines the layer state of [[LocalSgd]]'s workers after each round. That state is what layers
 * learn apart from their weights, which PyTorch calls buffers.
 *
 * By default, state is averaged by the workers' row counts. There are two exceptions. Batch norm
 * statistics that cover a whole epoch are pooled exactly, from each worker's counts. State that is
 * a random sample, such as a persistent Gibbs chain, is taken from the first worker.
 *
 * @param pooled where the state holds statistics that are pooled exactly
 * @param sampled where it holds random samples
 */
private[firesteel] final class LayerStateMerge private (
    pooled: Seq[LayerStateMerge.Moments],
    sampled: Seq[Slice])
    extends Serializable {

  /** A copy of `state` whose pooled statistics count no rows yet. */
  def restarted(state: Array[Double]): Array[Double] = {
    val result = state.clone()
    for (moments <- pooled) result(moments.countAt) = 0.0
    result
  }

  /** Combines two workers' state. `share` is the fraction of their rows that `later` stands for. */
  def apply(earlier: Array[Double], later: Array[Double], share: Double): Array[Double] = {
    val result = earlier.clone()
    Values.of(result).blend(Values.of(later), share)
    pooled.foreach(_.pool(earlier, later, result))
    for (slice <- sampled)
      System.arraycopy(earlier, slice.offset, result, slice.offset, slice.shape.size)
    result
  }

  /** Pools a round's combined state with that of the epoch so far. */
  def following(epochSoFar: Array[Double], round: Array[Double]): Array[Double] = {
    val result = round.clone()
    pooled.foreach(_.pool(epochSoFar, round, result))
    result
  }
}

private[firesteel] object LayerStateMerge {
  def apply(plan: Plan): LayerStateMerge = {
    val pooling = plan.graph.nodes.filter(node => node.signature.poolsMoments && !node.frozen)
    new LayerStateMerge(
      pooling.map(_.state.head).map(means => Moments(means.offset, means.shape.size)),
      plan.graph.nodes.filter(_.signature.drawsState).flatMap(_.state))
  }

  /**
   * The position of one batch norm's statistics. From `start`, the state holds each channel's mean,
   * then each channel's variance, and then a count.
   */
  private final case class Moments(start: Int, channels: Int) {
    def countAt: Int = start + 2 * channels

    /**
     * Writes the means, the unbiased variances and the count of the values of `a` and `b` together,
     * by Chan's formula for parallel variance.
     */
    def pool(a: Array[Double], b: Array[Double], into: Array[Double]): Unit = {
      val countA = a(countAt)
      val countB = b(countAt)
      val count = countA + countB
      if (countA == 0 || countB == 0) {
        System.arraycopy(if (countB == 0) a else b, start, into, start, 2 * channels)
      } else {
        // `mean` and `variance` are the indices of one channel's statistics.
        for (mean <- start until start + channels) {
          val variance = mean + channels
          val gap = b(mean) - a(mean)
          val squares = a(variance) * (countA - 1) + b(variance) * (countB - 1)
          into(mean) = a(mean) + gap * countB / count
          into(variance) = (squares + gap * gap * countA * countB / count) / (count - 1)
        }
      }
      into(countAt) = count
    }
  }
}

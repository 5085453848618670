package firesteel.train.rounds

import firesteel.nn.Slice
import firesteel.nn.plan.Plan
import firesteel.nn.tensors.Values

/**
 * Joins what layers learn apart from their weights. State is averaged by rows, apart from the
 * moments of whole epochs: each worker measures its own round, and the counts pool exactly. Of
 * random draws, the first worker's go on.
 */
private[firesteel] final class StateMerge private (
    pooled: Seq[StateMerge.Moments],
    drawn: Seq[Slice])
    extends Serializable {

  /** `state`, with no values seen yet. */
  def restarted(state: Array[Double]): Array[Double] = {
    val result = state.clone()
    for (moments <- pooled) result(moments.countAt) = 0.0
    result
  }

  /** `share` is the part of the rows that `later` stands for. */
  def apply(earlier: Array[Double], later: Array[Double], share: Double): Array[Double] = {
    val result = earlier.clone()
    Values.of(result).blend(Values.of(later), share)
    pooled.foreach(_.pool(earlier, later, result))
    for (own <- drawn) System.arraycopy(earlier, own.offset, result, own.offset, own.shape.size)
    result
  }

  /** A round's merged state, added to that of the epoch so far. */
  def following(epochSoFar: Array[Double], round: Array[Double]): Array[Double] = {
    val result = round.clone()
    pooled.foreach(_.pool(epochSoFar, round, result))
    result
  }
}

private[firesteel] object StateMerge {
  def apply(plan: Plan): StateMerge = {
    val pooling = plan.graph.nodes.filter(node => node.signature.poolsMoments && !node.frozen)
    new StateMerge(
      pooling.map(_.state.head).map(means => Moments(means.offset, means.shape.size)),
      plan.graph.nodes.filter(_.signature.drawsState).flatMap(_.state))
  }

  /** From `start`, the state has each channel's mean, then each one's variance, then a count. */
  private final case class Moments(start: Int, channels: Int) {
    def countAt: Int = start + 2 * channels

    def pool(a: Array[Double], b: Array[Double], into: Array[Double]): Unit = {
      val countA = a(countAt)
      val countB = b(countAt)
      val count = countA + countB
      if (countA == 0 || countB == 0) {
        System.arraycopy(if (countB == 0) a else b, start, into, start, 2 * channels)
      } else {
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

package firesteel.tabular

import firesteel.nn.Slice
import firesteel.nn.io.NetworkWeights
import firesteel.nn.plan.FlatGraph

/**
 * Applies linear corrections to a trained ensemble by changing its last layer, so that they cost
 * nothing when it scores. That layer holds the outputs of each member network in turn.
 */
private[firesteel] final class EnsembleWeights(graph: FlatGraph, members: Int) {

  /** The last layer's weights, with a row for each output of each member. Its `bias` follows. */
  private val matrix: Slice = graph.weights.savedSlices.init.last
  private val bias: Slice = graph.weights.savedSlices.last

  /** The number of outputs of all members together. */
  private val units: Int = bias.shape.size

  /** Applies the `adjustments`, one for each output, to every member. */
  def adjusted(learned: NetworkWeights, adjustments: IndexedSeq[Adjustment]): NetworkWeights =
    changed(learned)(unit => adjustments(unit % adjustments.length))

  /** Silences the first member, and scales the others so that the model gives their mean. */
  def withoutFirstMember(learned: NetworkWeights): NetworkWeights = changed(learned) { unit =>
    Adjustment(scale = if (unit < units / members) 0 else members / (members - 1.0))
  }

  /** A copy of the weights in which each of the last layer's units has had its adjustment. */
  private def changed(learned: NetworkWeights)(adjustmentOf: Int => Adjustment): NetworkWeights = {
    val (weights, width) = (learned.weights.copy, matrix.shape.size / units)
    for (unit <- 0 until units) {
      val Adjustment(scale, shift) = adjustmentOf(unit)
      for (at <- 0 until width) weights(matrix.offset + unit * width + at) *= scale
      weights(bias.offset + unit) = scale * weights(bias.offset + unit) + shift
    }
    learned.copy(weights = weights)
  }
}

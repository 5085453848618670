package firesteel.tabular

import firesteel.nn.Slice
import firesteel.nn.io.NetworkWeights
import firesteel.nn.plan.FlatGraph

/** Changes a trained ensemble through its last layer, so that scoring costs nothing more. */
private[firesteel] final class EnsembleWeights(graph: FlatGraph, members: Int) {
  private val matrix: Slice = graph.weights.savedSlices.init.last
  private val bias: Slice = graph.weights.savedSlices.last

  /** All members' outputs together. */
  private val units: Int = bias.shape.size

  /** There is one of `adjustments` for each of a member's outputs. */
  def adjusted(learned: NetworkWeights, adjustments: IndexedSeq[Adjustment]): NetworkWeights =
    changed(learned)(unit => adjustments(unit % adjustments.length))

  /** The mean becomes that of the other members. */
  def withoutFirstMember(learned: NetworkWeights): NetworkWeights = changed(learned) { unit =>
    Adjustment(scale = if (unit < units / members) 0 else members / (members - 1.0))
  }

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

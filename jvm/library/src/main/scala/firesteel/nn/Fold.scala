package firesteel.nn

import firesteel.nn.io.NetworkWeights
import firesteel.nn.plan.Node
import firesteel.nn.tensors.Affine

/**
 * Folds an [[Affine]] map, a scale and a shift for each feature, into one layer's weights.
 * Afterwards the layer computes what it and the map computed together. Standardization uses this so
 * that a fitted model takes and gives values in the user's own units.
 */
private[firesteel] sealed trait Fold {

  /** The layer whose weights change. */
  def node: Node

  /** The fold that undoes this one. */
  def inverse: Fold

  /** Changes the weights in place. */
  def applyTo(learned: NetworkWeights): Unit
}

private[nn] object Fold {

  /** Gives `map(layer(x))`. The layer's `weight` must hold one output channel after another. */
  final case class OfOutputs(node: Node, map: Affine) extends Fold {
    override def inverse: Fold = copy(map = map.inverse)

    override def applyTo(learned: NetworkWeights): Unit = {
      val weights = learned.weights
      val matrix = node.weights.head
      val weightsPerChannel = matrix.shape.size / map.size
      for (index <- 0 until matrix.shape.size)
        weights(matrix.offset + index) *= map.scales(index / weightsPerChannel)
      // The bias, if the layer has one, is its only other parameter.
      for (bias <- node.weights.tail; channel <- 0 until map.size) {
        weights(bias.offset + channel) = map(channel, weights(bias.offset + channel))
      }
    }
  }

  /** Scales each column of an embedding's table. */
  final case class OfTable(node: Node, map: Affine) extends Fold {
    override def inverse: Fold = copy(map = map.inverse)

    override def applyTo(learned: NetworkWeights): Unit = {
      val table = learned.tables(node.table.get.index)
      for (index <- 0 until table.length) table(index) *= map.scales(index % map.size)
    }
  }

  /**
   * Gives `layer(map(x))`. The layer's first parameter must be a matrix with a column for each
   * input. The map may have shifts only if there is a `bias` to take them.
   */
  final case class OfInputs(node: Node, map: Affine, bias: Option[Slice]) extends Fold {
    override def inverse: Fold = copy(map = map.inverse)

    override def applyTo(learned: NetworkWeights): Unit = {
      val weights = learned.weights
      val matrix = node.weights.head
      // `W (scale x + shift) + b` equals `(W scale) x + (W shift + b)`. A row is one output.
      for (row <- 0 until matrix.shape.channels) {
        var biasChange = 0.0
        for (column <- 0 until map.size) {
          val index = matrix.offset + row * map.size + column
          biasChange += weights(index) * map.shifts(column)
          weights(index) *= map.scales(column)
        }
        for (slice <- bias) weights(slice.offset + row) += biasChange
      }
    }
  }
}

package firesteel.nn

import firesteel.nn.io.Learned
import firesteel.nn.plan.Node
import firesteel.nn.tensors.Affine

/** A change of one layer's weights, after which the layer itself applies an [[Affine]]. */
private[firesteel] sealed trait Fold {
  def node: Node
  def inverse: Fold

  /** In place. */
  def applyTo(learned: Learned): Unit
}

private[nn] object Fold {

  /** Maps each output channel. The layer's `weight` has the channels as its first size. */
  final case class OfOutputs(node: Node, map: Affine) extends Fold {
    override def inverse: Fold = copy(map = map.inverse)

    override def applyTo(learned: Learned): Unit = {
      val weights = learned.weights
      val matrix = node.weights.head
      val each = matrix.shape.size / map.size
      for (at <- 0 until matrix.shape.size) weights(matrix.offset + at) *= map.scales(at / each)
      for (bias <- node.weights.tail; channel <- 0 until map.size) {
        weights(bias.offset + channel) = map(channel, weights(bias.offset + channel))
      }
    }
  }

  /** Scales each column of an embedding's table. */
  final case class OfTable(node: Node, map: Affine) extends Fold {
    override def inverse: Fold = copy(map = map.inverse)

    override def applyTo(learned: Learned): Unit = {
      val table = learned.tables(node.table.get.index)
      for (at <- 0 until table.length) table(at) *= map.scales(at % map.size)
    }
  }

  /** Maps each input. The layer's first weights are a matrix with a column for each. */
  final case class OfInputs(node: Node, map: Affine, bias: Option[Slice]) extends Fold {
    override def inverse: Fold = copy(map = map.inverse)

    override def applyTo(learned: Learned): Unit = {
      val weights = learned.weights
      val matrix = node.weights.head
      for (row <- 0 until matrix.shape.channels) {
        var added = 0.0
        for (column <- 0 until map.size) {
          val at = matrix.offset + row * map.size + column
          added += weights(at) * map.shifts(column)
          weights(at) *= map.scales(column)
        }
        for (slice <- bias) weights(slice.offset + row) += added
      }
    }
  }
}

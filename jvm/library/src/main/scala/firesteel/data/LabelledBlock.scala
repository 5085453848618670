package firesteel.data

import org.apache.spark.ml.linalg.Vector

import firesteel.nn.{IdTensor, Shape}
import firesteel.nn.tensors.{HeapBlock, RowBlock}

/**
 * A checked training row, with a vector for each input of the network.
 *
 * @param target None if the first input is also the target, as for an autoencoder
 * @param heldOut whether the row is for validation
 */
private[firesteel] final case class Example(
    inputs: Array[Vector],
    target: Option[Vector],
    weight: Double,
    heldOut: Boolean = false) {
  def heapBytes: Long = Blocks.heapBytes(inputs) + target.fold(0L)(Blocks.heapBytes(_))
}

/**
 * A block, or batch, of training rows with their targets. If there are no separate targets, the
 * first input serves as the target.
 *
 * @param inputs the rows' values for each input of the network
 * @param weights each row's weight in the loss
 */
private[firesteel] final class LabelledBlock(
    val inputs: IndexedSeq[HeapBlock],
    val separateTargets: Option[RowBlock],
    val weights: Array[Double])
    extends Serializable {
  def rows: Int = weights.length
  def parts: Seq[HeapBlock] = inputs ++ separateTargets
  def bytes: Long = parts.map(_.bytes).sum + 8L * rows

  def targets(shape: Shape): RowBlock =
    separateTargets.getOrElse(inputs.head.asInstanceOf[RowBlock].reshaped(shape))

  /** The ids of the input at this position, which must hold ids. */
  def ids(position: Int): Array[Int] = inputs(position).asInstanceOf[IdTensor].ids

  /** The rows' weights, each times `factor`. */
  def weightsTimes(factor: Double): Array[Double] = {
    val scaled = new Array[Double](rows)
    for (row <- scaled.indices) scaled(row) = weights(row) * factor
    scaled
  }
}

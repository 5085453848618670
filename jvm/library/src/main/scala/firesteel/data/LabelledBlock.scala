package firesteel.data

import org.apache.spark.ml.linalg.Vector

import firesteel.nn.{IdTensor, Shape}
import firesteel.nn.tensors.{HeapBlock, RowBlock}

/** A checked row, with a vector for each input. Without a `target`, the first is its own. */
private[firesteel] final case class Example(
    inputs: Array[Vector],
    target: Option[Vector],
    weight: Double,
    heldOut: Boolean = false) {
  def heapBytes: Long = Blocks.heapBytes(inputs) + target.fold(0L)(Blocks.heapBytes(_))
}

/** Rows with their targets and weights. There is a block for each of the network's inputs. */
private[firesteel] final class LabelledBlock(
    val inputs: IndexedSeq[HeapBlock],
    val ownTargets: Option[RowBlock],
    val weights: Array[Double])
    extends Serializable {
  def rows: Int = weights.length
  def parts: Seq[HeapBlock] = inputs ++ ownTargets
  def bytes: Long = parts.map(_.bytes).sum + 8L * rows

  def targets(shape: Shape): RowBlock =
    ownTargets.getOrElse(inputs.head.asInstanceOf[RowBlock].reshaped(shape))

  /** Of an input that holds ids. */
  def ids(position: Int): Array[Int] = inputs(position).asInstanceOf[IdTensor].ids

  /** The rows' weights, each times `factor`. */
  def weightsTimes(factor: Double): Array[Double] = {
    val scaled = new Array[Double](rows)
    for (row <- scaled.indices) scaled(row) = weights(row) * factor
    scaled
  }
}

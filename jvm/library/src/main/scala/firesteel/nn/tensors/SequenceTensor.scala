package firesteel.nn

import firesteel.nn.tensors.{HeapBlock, RowBlock, Values}

/** Rows that may differ in length. Row `r` has the items from `starts(r)` up to `starts(r + 1)`. */
private[firesteel] trait Ragged extends HeapBlock {
  private[firesteel] def starts: Array[Int]
}

/**
 * A batch of sequences of numbers. Each row is a sequence of steps, such as points in time, and
 * `shape` is that of one step. The rows' steps lie end to end, and nothing is padded.
 */
final class SequenceTensor private[firesteel] (
    val shape: Shape,
    private[firesteel] val starts: Array[Int],
    private[firesteel] val values: Values)
    extends Tensor
    with Ragged {

  override def rows: Int = starts.length - 1

  /** The result has a row for each step. */
  override def toDense: DenseTensor = DenseTensor(starts.last, shape, values.toDoubles)

  /** A copy of one sequence, with a row for each of its steps. */
  def row(index: Int): DenseTensor = {
    val steps = starts(index + 1) - starts(index)
    val first = start(index)
    DenseTensor(steps, shape, Array.tabulate(steps * shape.size)(at => values(first + at)))
  }

  private[firesteel] override def bytes: Long = values.bytes + Integer.BYTES.toLong * starts.length
  private[firesteel] override def start(row: Int): Int = starts(row) * shape.size

  private[nn] def steps: RowBlock = new RowBlock(starts.last, shape, values, None)

  /** The rows' bounds in the form that kernels take, which is a list with a dummy id for each step. */
  private[nn] def bounds: IdTensor = {
    val ids = new Array[Int](starts.last)
    java.util.Arrays.fill(ids, -1)
    new IdTensor(Shape(1), starts, ids)
  }
}

object SequenceTensor {

  /** Each row has its steps one after another, with `channels` values in each. */
  def apply(channels: Int, rows: Array[Double]*): SequenceTensor = {
    val block = allocate(rows.map(_.length).toArray, Shape(channels), Precision.Double)
    for ((steps, row) <- rows.zipWithIndex) block.values.put(block.start(row), steps)
    block
  }

  /** Allocates rows with these numbers of values. */
  private[firesteel] def allocate(
      sizes: Array[Int],
      step: Shape,
      precision: Precision): SequenceTensor = {
    for (size <- sizes) require(
      size % step.size == 0,
      s"A row has $size values, which are no whole steps of ${step.size}.")
    val length =
      Shape.checkedCount(BigInt(sizes.foldLeft(0L)(_ + _)), s"A batch of ${sizes.length} sequences")
    new SequenceTensor(step, sizes.scanLeft(0)(_ + _ / step.size), Values.zeros(length, precision))
  }
}

package firesteel.nn.tensors

import firesteel.nn.{DenseTensor, Precision, SequenceTensor, Shape, Tensor}

/**
 * The index of a matrix in compressed sparse row (CSR) form. Row `r` has the values from
 * `starts(r)` up to `starts(r + 1)`, and `columns` has the column of each value.
 */
private[firesteel] final class SparseRows(val starts: Array[Int], val columns: Array[Int])
    extends Serializable

/**
 * A block is a batch of one input's rows on the JVM's heap, as they are cached and fed to a
 * network. It is read-only.
 */
private[firesteel] trait HeapBlock extends Tensor {
  private[firesteel] def bytes: Long

  /** The index of a row's first value. `start(rows)` is the number of all values. */
  private[firesteel] def start(row: Int): Int

  private[nn] final override def copyFrom(source: Tensor): Unit =
    throw new UnsupportedOperationException("A layer must not change its input.")
}

/** A block of equally long rows of numbers, in the network's precision. It is dense or sparse. */
private[firesteel] final class RowBlock(
    val rows: Int,
    val shape: Shape,
    val values: Values,
    val sparse: Option[SparseRows])
    extends HeapBlock {

  override def bytes: Long =
    if (sparse.isEmpty) values.bytes
    else values.bytes + Integer.BYTES.toLong * (rows + values.length)

  override def start(row: Int): Int = sparse match {
    case Some(index) => index.starts(row)
    case None => row * shape.size
  }

  /**
   * Whether under 1 value in 32 is set, so that a sparse matrix product beats a dense one, which is
   * about 32 times as fast for each value.
   */
  private[nn] def isThin: Boolean =
    sparse.nonEmpty && 32L * values.length < rows.toLong * shape.size

  def reshaped(other: Shape): RowBlock = new RowBlock(rows, other, values, sparse)

  def densified: RowBlock =
    if (sparse.isEmpty) this
    else new RowBlock(rows, shape, Values(toDense.values, values.precision), None)

  /** The row-major position of each value of a sparse block. */
  private[nn] def positions: Option[Array[Int]] = sparse.map { index =>
    val placed = index.columns.clone()
    for (row <- 1 until rows; at <- start(row) until start(row + 1)) placed(at) += row * shape.size
    placed
  }

  override def toDense: DenseTensor = {
    val dense = DenseTensor.zeros(rows, shape)
    val placed = positions
    for (index <- 0 until values.length) dense.values(placed.fold(index)(_(index))) = values(index)
    dense
  }
}

private[firesteel] object RowBlock {

  /** The numbers of a block that holds no ids. A block of sequences gives a row for each step. */
  def ofNumbers(block: HeapBlock): RowBlock = block match {
    case sequences: SequenceTensor => sequences.steps
    case _ => block.asInstanceOf[RowBlock]
  }

  /** Allocates rows with `stored` non-zeros each, dense or sparse, whichever takes fewer bytes. */
  def allocate(stored: Array[Int], shape: Shape, precision: Precision): RowBlock = {
    var total = 0L
    for (row <- stored.indices) total += stored(row)
    val rows = stored.length
    if (total * (Integer.BYTES + precision.bytes) >= rows.toLong * shape.size * precision.bytes) {
      new RowBlock(rows, shape, Values.zeros(Tensor.length(rows, shape.size), precision), None)
    } else {
      val length = Shape.checkedCount(total, s"A batch of $rows sparse rows")
      val index = new SparseRows(stored.scanLeft(0)(_ + _), new Array(length))
      new RowBlock(rows, shape, Values.zeros(length, precision), Some(index))
    }
  }
}

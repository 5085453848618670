package firesteel.data

import org.apache.spark.sql.catalyst.InternalRow

import firesteel.nn.Shape
import firesteel.nn.tensors.{RowBlock, Values}

/**
 * Copies one column of Spark's rows straight into dense batches of floats, called blocks, which is
 * faster than going through vectors. Each block reuses the array of the one before, so it is valid
 * only until the next call.
 *
 * @param position the column's position in a row
 */
private[firesteel] final class DenseBlocks(copier: FloatCopier, position: Int, shape: Shape) {
  private var floats: Array[Float] = Array.emptyFloatArray

  /** Returns None if the copier declines a row, or if the block would be too large. */
  def apply(rows: Int, row: Int => InternalRow): Option[RowBlock] = {
    val size = shape.size
    def copied(index: Int): Boolean = {
      val current = row(index)
      !current.isNullAt(position) && copier(current, position, floats, index * size, size)
    }
    if (4L * rows * size > DenseBlocks.MaxBytes) None
    else {
      if (floats.length != rows * size) floats = new Array(rows * size)
      if ((0 until rows).forall(copied)) Some(new RowBlock(rows, shape, Values.of(floats), None))
      else None
    }
  }
}

private object DenseBlocks {

  /** A block's last row may take it beyond `Blocks.MaxHeapBytes`, so this leaves room. */
  private val MaxBytes: Long = 2 * Blocks.MaxHeapBytes
}

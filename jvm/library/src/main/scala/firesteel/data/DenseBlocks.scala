package firesteel.data

import org.apache.spark.sql.catalyst.InternalRow

import firesteel.nn.Shape
import firesteel.nn.tensors.{RowBlock, Values}

/** Fills one input's block straight from Spark's rows. Each block reuses the last one's array. */
private[firesteel] final class DenseBlocks(copier: FloatCopier, position: Int, shape: Shape) {
  private var floats: Array[Float] = Array.emptyFloatArray

  /** None if a row is not ordinary, or the block would be too large. */
  def apply(rows: Int, row: Int => InternalRow): Option[RowBlock] = {
    val size = shape.size
    def copied(index: Int): Boolean = {
      val own = row(index)
      !own.isNullAt(position) && copier(own, position, floats, index * size, size)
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

  /** A group of rows may pass the heap's bound by its last row. */
  private val MaxBytes: Long = 2 * Blocks.MaxHeapBytes
}

package firesteel.nn

import firesteel.nn.tensors.Values

/** A batch: `rows` rows of one `shape`. */
abstract class Tensor private[nn] () extends Serializable {
  def rows: Int
  def shape: Shape

  /** The values in row-major order on the heap. A `DenseTensor` gives itself. */
  def toDense: DenseTensor

  /** Overwrites this tensor with one of the same rows and shape. */
  final def assign(source: Tensor): Unit = {
    require(
      source.rows == rows && source.shape == shape,
      s"Expected $rows rows of shape $shape, but got ${source.rows} rows of shape ${source.shape}.")
    copyFrom(source)
  }

  private[nn] def copyFrom(source: Tensor): Unit

  private[nn] final def length: Int = Tensor.length(rows, shape.size)

  override def toString: String = s"${getClass.getSimpleName}($rows rows of $shape)"
}

private[firesteel] object Tensor {
  def length(rows: Int, rowSize: Int): Int = {
    require(rows >= 0, s"A batch cannot have $rows rows.")
    Shape.checkedCount(BigInt(rows.toLong * rowSize), s"A batch of $rows rows of $rowSize")
  }
}

/** Values on the heap, in row-major order. The array is shared, not copied. */
final class DenseTensor(val rows: Int, val shape: Shape, val values: Array[Double]) extends Tensor {
  require(
    values.length == length,
    s"$rows rows of shape $shape need $length values, but got ${values.length}.")

  override def toDense: DenseTensor = this

  def map(function: Double => Double): DenseTensor = DenseTensor(rows, shape, values.map(function))

  private[nn] override def copyFrom(source: Tensor): Unit =
    System.arraycopy(source.toDense.values, 0, values, 0, values.length)
}

object DenseTensor {
  def apply(rows: Int, shape: Shape, values: Array[Double]): DenseTensor =
    new DenseTensor(rows, shape, values)

  def zeros(rows: Int, shape: Shape): DenseTensor = {
    val values = Values.zeros(Tensor.length(rows, shape.size), Precision.Double)
    new DenseTensor(rows, shape, values.toDoubles)
  }
}

package firesteel.nn

/**
 * A batch of ids, for an [[Embedding]] or an [[EmbeddingBag]]. The rows lie end to end, and nothing
 * is padded: row `r` has the ids from `starts(r)` up to `starts(r + 1)`. Where rows may differ in
 * length, `shape` is `[1]`, that of one id.
 */
final class IdTensor private[firesteel] (
    val shape: Shape,
    private[firesteel] val starts: Array[Int],
    private[firesteel] val ids: Array[Int])
    extends Tensor
    with Ragged {

  override def rows: Int = starts.length - 1

  /** The ids as doubles, which hold them exactly. Every row must fill `shape`. */
  override def toDense: DenseTensor = {
    require(fillsShape, "These rows of ids differ in length, so they have no dense form.")
    DenseTensor(rows, shape, ids.map(_.toDouble))
  }

  private[firesteel] override def bytes: Long = Integer.BYTES * (starts.length.toLong + ids.length)
  private[firesteel] override def start(row: Int): Int = starts(row)

  private[nn] def fillsShape: Boolean =
    starts.indices.forall(row => starts(row) == row.toLong * shape.size)
}

object IdTensor {

  /** Rows of one shape, in row-major order. The array is shared, not copied. */
  def apply(rows: Int, shape: Shape, ids: Array[Int]): IdTensor = {
    val length = Tensor.length(rows, shape.size)
    require(
      ids.length == length,
      s"$rows rows of shape $shape need $length ids, but got ${ids.length}.")
    new IdTensor(shape, Array.tabulate(rows + 1)(_ * shape.size), ids)
  }

  /** Rows of any length, for an [[EmbeddingBag]] or as sequences. */
  def bags(rows: Array[Int]*): IdTensor = {
    val block = allocate(rows.map(_.length).toArray, Shape(1))
    for ((bag, row) <- rows.zipWithIndex) bag.copyToArray(block.ids, block.start(row))
    block
  }

  /** Allocates rows of these lengths. */
  private[firesteel] def allocate(lengths: Array[Int], shape: Shape): IdTensor = {
    val starts = new Array[Int](lengths.length + 1)
    var total = 0L
    for (row <- lengths.indices) {
      total += lengths(row)
      starts(row + 1) = total.toInt
    }
    val count = Shape.checkedCount(total, s"A batch of ${lengths.length} rows of ids")
    new IdTensor(shape, starts, new Array(count))
  }
}

package firesteel.pretrained

import firesteel.nn.io.Safetensors.Flat
import firesteel.nn.{Precision, Shape}
import firesteel.nn.tensors.Values
import firesteel.pretrained.files.StoredTensors

/**
 * Interpolates DINOv2's position embeddings from the grid of patches that they were stored for to
 * the grid of the actual images, as PyTorch's bicubic `interpolate` does.
 */
private[pretrained] object PositionInterpolation {

  /**
   * Reads all the `wanted` tensors. The stored position embeddings are for a grid with `stored`
   * patches on each side.
   */
  def fill(tensors: StoredTensors, wanted: Seq[Flat], stored: Int): Unit = {
    val (positions, others) = wanted.head.slices.partition(_.name.endsWith("position_embeddings"))
    val (slice, target) = (positions.head, wanted.head.values)
    val width = slice.shape.sizes.last
    val shape = Shape(1, 1 + stored * stored, width)
    val source = Values.zeros(shape.size, Precision.Float)
    val read = Flat(Seq(slice.copy(shape = shape, offset = 0)), source)
    tensors.fill(read +: wanted.head.copy(slices = others) +: wanted.tail)

    val side = math.round(math.sqrt(slice.shape.sizes(1) - 1.0)).toInt
    val along = (0 until side).map(taps(_, stored, side))
    // The first embedding is the class token's, which is not part of the grid.
    source.copyTo(0, target, slice.offset, width)
    for (y <- 0 until side; x <- 0 until side) {
      val sums = new Array[Double](width)
      for ((row, rowWeight) <- along(y); (column, columnWeight) <- along(x)) {
        val start = (1 + row * stored + column) * width
        for (at <- sums.indices) sums(at) += rowWeight * columnWeight * source(start + at)
      }
      target.put(slice.offset + (1 + y * side + x) * width, sums)
    }
  }

  /**
   * The four source positions, with their weights, from which the position `at` is interpolated
   * when a side of `from` patches becomes one of `to`. The filter is Keys's cubic with a = -3/4,
   * and it repeats the edges.
   */
  private def taps(at: Int, from: Int, to: Int): Seq[(Int, Double)] = {
    val place = (at + 0.5) * from / to - 0.5
    (-1 to 2).map(_ + math.floor(place).toInt).map { near =>
      val gap = (near - place).abs
      val weight = if (gap <= 1) 1 + gap * gap * (1.25 * gap - 2.25)
      else -0.75 * (gap - 1) * (gap - 2) * (gap - 2)
      near.max(0).min(from - 1) -> weight
    }
  }
}

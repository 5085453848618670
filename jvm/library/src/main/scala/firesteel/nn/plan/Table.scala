package firesteel.nn.plan

import java.util.SplittableRandom

import firesteel.nn.{Shape, Slice}
import firesteel.nn.tensors.Values

/** The size of an embedding table. Its padding row starts at zero. */
private[firesteel] final case class TableShape(count: Int, width: Int, paddingIndex: Option[Int])

/**
 * The name and size of an embedding table. Its values are stored apart from the vector of the
 * network's other weights, because a batch reads few of its rows.
 *
 * @param index its place among the network's tables
 * @param input the name of the input whose ids choose the rows
 */
private[firesteel] final case class Table(
    index: Int,
    name: String,
    size: TableShape,
    input: String,
    frozen: Boolean) {
  val slice: Slice = Slice(name, Shape(count, width), 0)

  def count: Int = size.count
  def width: Int = size.width
  def length: Int = slice.shape.size

  /** Gives `write` standard normal values and their offset, a few at a time to spare the heap. */
  def initialise(random: SplittableRandom)(write: (Int, Array[Double]) => Unit): Unit = {
    for (start <- 0 until length by Values.Chunk) {
      write(start, Table.normals(Values.Chunk.min(length - start), random))
    }
    for (row <- size.paddingIndex) write(row * width, new Array(width))
  }
}

private object Table {

  /** Marsaglia's polar method gives two normal values for each logarithm. */
  private def normals(count: Int, random: SplittableRandom): Array[Double] = {
    val values = new Array[Double](count)
    var filled = 0
    while (filled < count) {
      val x = 2 * random.nextDouble() - 1
      val y = 2 * random.nextDouble() - 1
      val square = x * x + y * y
      if (square > 0 && square < 1) {
        val scale = math.sqrt(-2 * StrictMath.log(square) / square)
        values(filled) = x * scale
        if (filled + 1 < count) values(filled + 1) = y * scale
        filled += 2
      }
    }
    values
  }
}

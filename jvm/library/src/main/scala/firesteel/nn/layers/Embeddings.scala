package firesteel.nn

import firesteel.nn.plan.{SequenceMode, InputKind, Signature, TableShape}
import firesteel.nn.tensors.Kernel

/**
 * Looks each id up in a table of `count` rows of `width` values. One id gives a flat row, and ids
 * of any other shape give that shape with `width` as one more size. Before a layer that needs a
 * sequence, it takes any number of ids in each row, and gives a sequence with one vector for each
 * id.
 *
 * @param paddingIndex an id whose row starts at zero and is never trained
 */
final case class Embedding(count: Int, width: Int, paddingIndex: Option[Int] = None)
    extends TableLayer {

  /** A copy in which the row of this id starts at zero, and gets no gradient. */
  def withPaddingIndex(index: Int): Embedding = copy(paddingIndex = Some(index))

  override def outputShape(input: Shape): Shape =
    if (input == Shape(1)) Shape(width) else Shape(input.sizes :+ width: _*)

  private[nn] override def reads: InputKind = InputKind.Ids

  private[nn] override def sequenceMode: SequenceMode = SequenceMode.Passes

  private[nn] override def nativeKernel(input: Shape): Kernel =
    tableKernel("embedding").sizes("length" -> input.size)
}

/**
 * Looks up any number of ids for each row, and gives the `sum`, `mean` or `max` of their vectors. A
 * row without ids gives zeros.
 *
 * @param paddingIndex an id that is left out of every bag
 */
final case class EmbeddingBag(
    count: Int,
    width: Int,
    mode: String = "mean",
    paddingIndex: Option[Int] = None)
    extends TableLayer {
  require(
    Seq("sum", "mean", "max").contains(mode),
    s"EmbeddingBag's mode must be sum, mean or max, but got '$mode'.")

  /** A copy that leaves this id out of every bag. */
  def withPaddingIndex(index: Int): EmbeddingBag = copy(paddingIndex = Some(index))

  override def outputShape(input: Shape): Shape = Shape(width)

  private[nn] override def reads: InputKind = InputKind.IdSequences

  private[nn] override def nativeKernel(input: Shape): Kernel =
    tableKernel("embeddingBag").flags("mean" -> (mode == "mean"), "max" -> (mode == "max"))
}

/**
 * The base of the layers that read ids. Their `weight` is stored apart from the network's other
 * weights, so that an update touches only the rows that its batch read.
 */
sealed abstract class TableLayer private[nn] () extends NativeLayer with Product {
  def count: Int
  def width: Int
  def paddingIndex: Option[Int]

  require(
    count > 0 && width > 0,
    s"$productPrefix needs count and width above 0, but got $count and $width.")
  Shape.checkedCount(BigInt(count) * width, s"A table of $count rows of $width")
  for (index <- paddingIndex) {
    require(
      index >= 0 && index < count,
      s"$productPrefix needs a paddingIndex from 0 to ${count - 1}, but got $index.")
  }

  private[nn] final override def signature(input: Shape): Signature =
    super.signature(input).copy(table = Some(TableShape(count, width, paddingIndex)))

  private[nn] final def tableKernel(kind: String): Kernel =
    Kernel(kind)
      .sizes("count" -> count, "width" -> width)
      .sizes(paddingIndex.toSeq.map("paddingIndex" -> _): _*)
}

package firesteel.nn

import firesteel.bridge.Native

/**
 * The order of a row's elements in memory.
 *
 * @param code the number by which the native library knows it
 */
sealed abstract class Layout(private[nn] val code: Int) extends Serializable {
  def name: String

  /** The elements that a row takes, with any padding. */
  private[nn] def rowSize(shape: Shape): Int = shape.size

  /** The engine that alone can read it, or `None` if all can. */
  private[nn] def owner: Option[Engine] = None

  override def toString: String = name
}

object Layout {

  /** The last size varies fastest, as in a `DenseTensor`. */
  case object RowMajor extends Layout(0) {
    override def name: String = "row-major"
  }

  /** The first size, the channels, varies fastest: each pixel's values lie together. */
  case object ChannelsLast extends Layout(1) {
    override def name: String = "channels-last"
  }

  /** A layout that only one engine understands, such as oneDNN's blocks of channels. */
  private final case class Opaque(engine: Engine, number: Int) extends Layout(number) {
    override def name: String = Native.api.layoutName(engine.name, number)

    private[nn] override def owner: Option[Engine] = Some(engine)

    private[nn] override def rowSize(shape: Shape): Int = Shape.checkedCount(
      BigInt(Native.api.rowSize(engine.name, number, shape.channels, shape.pixels)),
      s"A row of shape $shape in the layout $name")
  }

  /** The layout of the native kernels. With one channel or one pixel, the two orders are one. */
  private[nn] def native(shape: Shape): Layout =
    if (shape.channels > 1 && shape.pixels > 1) ChannelsLast else RowMajor

  /** The layout that an engine means by `code` when it says what a kernel reads or writes. */
  private[nn] def of(engine: Engine, code: Int, shape: Shape): Layout = code match {
    case RowMajor.code => RowMajor
    case ChannelsLast.code => native(shape)
    case _ => Opaque(engine, code)
  }
}

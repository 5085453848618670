package firesteel.nn

import scala.language.implicitConversions

import firesteel.nn.tensors.Kernel

/** A height and a width. Where one is expected, you can also write `3` or `(1, 7)`. */
final case class Size2d(height: Int, width: Int) {
  override def toString: String = if (this == Size2d.OfKernel) "kernel" else s"${height}x$width"
}

object Size2d {
  implicit def square(side: Int): Size2d = Size2d(side, side)
  implicit def pair(sides: (Int, Int)): Size2d = Size2d(sides._1, sides._2)

  /** A pooling layer's default stride: its kernel's size. */
  val OfKernel: Size2d = Size2d(Int.MinValue, Int.MinValue)
}

/** The sliding window of a convolution or a pooling layer, with PyTorch's rules for sizes. */
private[nn] final case class Window(
    kernel: Size2d,
    stride: Size2d,
    padding: Size2d,
    dilation: Size2d = 1,
    ceilMode: Boolean = false) {
  checkAtLeast("kernel", kernel, 1)
  checkAtLeast("stride", stride, 1)
  checkAtLeast("padding", padding, 0)
  checkAtLeast("dilation", dilation, 1)

  def outputShape(input: Shape, channels: Int): Shape = {
    val size = outputSize(input)
    Shape(channels, size.height, size.width)
  }

  /** The Rust kernel of this name, with the window's and the image's sizes as its options. */
  def kernelOf(kind: String, input: Shape): Kernel = {
    val sizes = Seq(
      "input" -> Window.imageSize(input),
      "output" -> outputSize(input),
      "kernel" -> kernel,
      "stride" -> stride,
      "padding" -> padding,
      "dilation" -> dilation)
    val sides = sizes.flatMap { case (name, size) =>
      Seq(s"${name}Height" -> size.height, s"${name}Width" -> size.width)
    }
    Kernel(kind).sizes("channels" -> input.channels).sizes(sides: _*)
  }

  private def checkAtLeast(name: String, size: Size2d, least: Int): Unit =
    require(
      size.height.min(size.width) >= least,
      s"The $name must be $least or more, but got $size.")

  private def outputSize(input: Shape): Size2d =
    Size2d(positions(input, _.height), positions(input, _.width))

  /** The number of pixels that the dilated kernel spans along one side. */
  private def reach(side: Size2d => Int): Long = (side(kernel) - 1L) * side(dilation) + 1

  /** The number of positions that the window takes along one side. */
  private def positions(input: Shape, side: Size2d => Int): Int = {
    def least(each: Size2d => Int): Long = (reach(each) - 2L * each(padding)).max(1L)
    val length = side(Window.imageSize(input)).toLong
    val step = side(stride).toLong
    val travel = length + 2L * side(padding) - reach(side)
    val count = Math.floorDiv(if (ceilMode) travel + step - 1 else travel, step) + 1
    require(
      count > 0,
      s"Its window needs at least [${input.channels}, ${least(_.height)}, ${least(_.width)}]; " +
        "add padding, or use a smaller kernel.")
    // In ceil mode the last window must still start before the image ends.
    val overhangs = ceilMode && (count - 1) * step >= length + side(padding)
    Shape.checkedCount(BigInt(if (overhangs) count - 1 else count), "A line of its output")
  }
}

private[nn] object Window {
  def imageSize(input: Shape): Size2d = {
    require(input.rank == 3, "It needs images, of shape [channels, height, width].")
    Size2d(input.sizes(1), input.sizes(2))
  }

  def pooling(kernel: Size2d, stride: Size2d, padding: Size2d, ceilMode: Boolean): Window = {
    val step = if (stride == Size2d.OfKernel) kernel else stride
    val window = Window(kernel, step, padding, ceilMode = ceilMode)
    require(
      padding.height <= kernel.height / 2 && padding.width <= kernel.width / 2,
      s"A pool's padding may be at most half its kernel, but got $padding for $kernel.")
    window
  }
}

package firesteel.nn

import firesteel.nn.plan.{Fusion, Signature}
import firesteel.nn.tensors.Kernel

/** Each window's largest value. With `ceilMode`, a last window may overhang the image. */
final case class MaxPool2d(
    kernel: Size2d,
    stride: Size2d = Size2d.OfKernel,
    padding: Size2d = 0,
    ceilMode: Boolean = false)
    extends NativeLayer {
  private val window = Window.pooling(kernel, stride, padding, ceilMode)

  override def outputShape(input: Shape): Shape = window.outputShape(input, input.channels)

  private[nn] override def nativeKernel(input: Shape): Kernel =
    window.kernelOf(Fusion.MaxPool, input)

  private[nn] override def signature(input: Shape): Signature =
    super.signature(input).copy(fusedAs = Some(nativeKernel(input)))
}

/** Each window's mean. `countIncludePad` decides whether padding counts in the divisor. */
final case class AvgPool2d(
    kernel: Size2d,
    stride: Size2d = Size2d.OfKernel,
    padding: Size2d = 0,
    ceilMode: Boolean = false,
    countIncludePad: Boolean = true)
    extends NativeLayer {
  private val window = Window.pooling(kernel, stride, padding, ceilMode)

  override def outputShape(input: Shape): Shape = window.outputShape(input, input.channels)

  private[nn] override def nativeKernel(input: Shape): Kernel =
    window.kernelOf(Fusion.AvgPool, input).flags("countIncludePad" -> countIncludePad)
}

/** Each channel's mean, as an image of one pixel. */
final case class GlobalAvgPool2d() extends NativeLayer {
  private def whole(input: Shape): AvgPool2d = AvgPool2d(Window.imageSize(input))

  override def outputShape(input: Shape): Shape = whole(input).outputShape(input)

  private[nn] override def nativeKernel(input: Shape): Kernel = whole(input).nativeKernel(input)
}

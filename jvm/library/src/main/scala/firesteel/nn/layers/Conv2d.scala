package firesteel.nn

import firesteel.nn.plan.Fusion
import firesteel.nn.tensors.Kernel

/**
 * Two-dimensional cross-correlation to `channels` output channels. `weight` has shape
 * `[channels, input channels / groups, kernel height, kernel width]`.
 */
final case class Conv2d(
    channels: Int,
    kernel: Size2d,
    stride: Size2d = 1,
    padding: Size2d = 0,
    dilation: Size2d = 1,
    groups: Int = 1,
    bias: Boolean = true)
    extends NativeLayer {
  require(
    channels > 0 && groups > 0 && channels % groups == 0,
    s"Conv2d needs channels above 0 that its groups divide, but got $channels and $groups.")

  private val window = Window(kernel, stride, padding, dilation)

  override def outputShape(input: Shape): Shape = {
    val output = window.outputShape(input, channels)
    require(input.channels % groups == 0, s"Its $groups groups must divide the input's channels.")
    output
  }

  override def parameters(input: Shape): Seq[Parameter] =
    Parameter.affine(Shape(channels, input.channels / groups, kernel.height, kernel.width), bias)

  private[nn] override def nativeKernel(input: Shape): Kernel =
    window
      .kernelOf(Fusion.Conv, input)
      .sizes("outputs" -> channels, "groups" -> groups)
      .flags("bias" -> bias)
}

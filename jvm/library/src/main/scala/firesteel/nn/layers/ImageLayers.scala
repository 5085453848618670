package firesteel.nn

import firesteel.nn.plan.Signature
import firesteel.nn.tensors.Kernel

/** Each channel times a gate that follows from all channels' means, as in MobileNetV3. */
private[firesteel] final case class SqueezeExcite(reduced: Int) extends NativeLayer {
  override def outputShape(input: Shape): Shape = input

  override def parameters(input: Shape): Seq[Parameter] = {
    def layer(name: String, outputs: Int, inputs: Int): Seq[Parameter] =
      Parameter.affine(Shape(outputs, inputs, 1, 1), bias = true).map { own =>
        own.copy(name = s"$name.${own.name}")
      }
    layer("conv_reduce", reduced, input.channels) ++ layer("conv_expand", input.channels, reduced)
  }

  private[nn] override def nativeKernel(input: Shape): Kernel =
    Kernel("squeezeExcite").over(input).sizes("reduced" -> reduced)
}

/**
 * In training, a random window with at least the share `least` of an image's area, scaled back to
 * its size, and mirrored half of the time.
 */
private[firesteel] final case class RandomCrop(least: Double) extends NativeLayer {
  override def outputShape(input: Shape): Shape = input

  private[nn] override def nativeKernel(input: Shape): Kernel =
    Window(1, 1, 0).kernelOf("randomCrop", input).reals("least" -> least)

  private[nn] override def signature(input: Shape): Signature =
    super.signature(input).copy(random = true)
}

package firesteel.nn

import firesteel.nn.plan.Signature
import firesteel.nn.tensors.Kernel

/**
 * Squeeze-and-excitation, as in MobileNetV3. It multiplies each channel by a gate that two small
 * layers compute from the means of all channels.
 *
 * @param reduced the size of the hidden layer between those two
 */
private[firesteel] final case class SqueezeExcite(reduced: Int) extends NativeLayer {
  override def outputShape(input: Shape): Shape = input

  override def parameters(input: Shape): Seq[Parameter] = {
    def layer(name: String, outputs: Int, inputs: Int): Seq[Parameter] =
      Parameter.affine(Shape(outputs, inputs, 1, 1), bias = true).map { parameter =>
        parameter.copy(name = s"$name.${parameter.name}")
      }
    layer("conv_reduce", reduced, input.channels) ++ layer("conv_expand", input.channels, reduced)
  }

  private[nn] override def nativeKernel(input: Shape): Kernel =
    Kernel("squeezeExcite").over(input).sizes("reduced" -> reduced)
}

/**
 * Data augmentation. In training it crops a random window that covers at least the fraction `least`
 * of an image's area, scales it back to the image's size, and mirrors it half of the time.
 */
private[firesteel] final case class RandomCrop(least: Double) extends NativeLayer {
  override def outputShape(input: Shape): Shape = input

  private[nn] override def nativeKernel(input: Shape): Kernel = {
    val Size2d(height, width) = Window.imageSize(input)
    Kernel("randomCrop")
      .sizes("channels" -> input.channels, "inputHeight" -> height, "inputWidth" -> width)
      .reals("least" -> least)
  }

  private[nn] override def signature(input: Shape): Signature =
    super.signature(input).copy(random = true)
}

package firesteel.nn

import firesteel.nn.tensors.Kernel

/** Makes each row flat, in row-major order. */
final case class Flatten() extends NativeLayer {
  override def outputShape(input: Shape): Shape = Shape(input.size)

  private[nn] override def nativeKernel(input: Shape): Kernel =
    Kernel("flatten").sizes("size" -> input.size)
}

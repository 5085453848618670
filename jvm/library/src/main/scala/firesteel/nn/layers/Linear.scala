package firesteel.nn

import firesteel.nn.plan.SequenceMode
import firesteel.nn.tensors.Kernel

/**
 * `y = x Wᵀ + b` on flat rows, or on each step of a sequence. `weight` has shape
 * `[outputs, inputs]`.
 */
final case class Linear(outputs: Int, bias: Boolean = true) extends NativeLayer {
  require(outputs > 0, s"Linear needs outputs above 0, but got $outputs.")

  override def outputShape(input: Shape): Shape = {
    require(input.rank == 1, s"It needs flat rows such as [${input.size}]; put Flatten before it.")
    Shape(outputs)
  }

  override def parameters(input: Shape): Seq[Parameter] =
    Parameter.affine(Shape(outputs, input.size), bias)

  private[nn] override def sequenceMode: SequenceMode = SequenceMode.Passes

  private[nn] override def nativeKernel(input: Shape): Kernel =
    Kernel("linear").sizes("inputs" -> input.size, "outputs" -> outputs).flags("bias" -> bias)
}

package firesteel.nn

import firesteel.nn.plan.{Fusion, SequenceMode, Signature}
import firesteel.nn.tensors.Kernel

/** The base of the layers that rescale a flat row, or each step of a sequence, and keep its size. */
sealed abstract class VectorLayer private[nn] () extends NativeLayer {
  final override def outputShape(input: Shape): Shape = {
    require(input.rank == 1, s"It needs flat rows such as [${input.size}]; put Flatten before it.")
    input
  }

  private[nn] final override def sequenceMode: SequenceMode = SequenceMode.Passes
}

/** Normalises a row or a step to mean 0 and variance 1, and then applies `weight` and `bias`. */
final case class LayerNorm(eps: Double = 1e-5) extends VectorLayer {
  require(eps > 0, s"LayerNorm needs eps above 0, but got $eps.")

  override def parameters(input: Shape): Seq[Parameter] =
    Seq(Parameter("weight", input, Init.constant(1)), Parameter("bias", input, Init.constant(0)))

  private[nn] override def nativeKernel(input: Shape): Kernel = norm.sizes("size" -> input.size)

  private[nn] override def signature(input: Shape): Signature =
    super.signature(input).copy(fusedAs = Some(norm))

  private def norm: Kernel = Kernel(Fusion.LayerNorm).reals("eps" -> eps)
}

/** Multiplies each feature by a learned weight, as DINOv2 does: `y = x * weight`. */
private[firesteel] final case class LayerScale() extends VectorLayer {
  override def parameters(input: Shape): Seq[Parameter] =
    Seq(Parameter("weight", input, Init.constant(1)))

  private[nn] override def nativeKernel(input: Shape): Kernel =
    Kernel("scale").sizes("size" -> input.size)
}

/** L2 normalisation: `y = x / ‖x‖`. */
private[firesteel] final case class UnitLength() extends VectorLayer {
  private[nn] override def nativeKernel(input: Shape): Kernel =
    Kernel("unitLength").sizes("size" -> input.size)
}

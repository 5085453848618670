package firesteel.nn

import firesteel.nn.plan.{Fusion, OnSteps, Signature}
import firesteel.nn.tensors.Kernel

/** A layer on flat rows, or on each step of a sequence, that keeps their size. */
sealed abstract class Rescaling private[nn] () extends NativeLayer {
  final override def outputShape(input: Shape): Shape = {
    require(input.rank == 1, s"It needs flat rows such as [${input.size}]; put Flatten before it.")
    input
  }

  private[nn] final override def onSteps: OnSteps = OnSteps.Passes
}

/** Gives a row or a step a mean of 0 and a variance of 1, and then a `weight` and a `bias`. */
final case class LayerNorm(eps: Double = 1e-5) extends Rescaling {
  require(eps > 0, s"LayerNorm needs eps above 0, but got $eps.")

  override def parameters(input: Shape): Seq[Parameter] =
    Seq(Parameter("weight", input, Init.constant(1)), Parameter("bias", input, Init.constant(0)))

  private[nn] override def nativeKernel(input: Shape): Kernel = norm.sizes("size" -> input.size)

  private[nn] override def signature(input: Shape): Signature =
    super.signature(input).copy(absorbed = Some(norm))

  private def norm: Kernel = Kernel(Fusion.LayerNorm).reals("eps" -> eps)
}

/** `y = x * weight`, element by element. */
private[firesteel] final case class LayerScale() extends Rescaling {
  override def parameters(input: Shape): Seq[Parameter] =
    Seq(Parameter("weight", input, Init.constant(1)))

  private[nn] override def nativeKernel(input: Shape): Kernel =
    Kernel("scale").sizes("size" -> input.size)
}

/** `y = x / ‖x‖`. */
private[firesteel] final case class UnitLength() extends Rescaling {
  private[nn] override def nativeKernel(input: Shape): Kernel =
    Kernel("unitLength").sizes("size" -> input.size)
}

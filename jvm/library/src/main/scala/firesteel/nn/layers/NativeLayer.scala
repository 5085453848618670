package firesteel.nn

import firesteel.nn.plan.{OnSteps, Reading, Signature}
import firesteel.nn.tensors.Kernel

/** A layer that runs on the Rust kernels. What a kernel needs of the planner is declared there. */
abstract class NativeLayer private[nn] () extends Layer {
  private[nn] override def enginesUnder(inherited: Engine): Set[Engine] = Set(inherited)

  private[nn] def nativeKernel(input: Shape): Kernel

  private[nn] def reads: Reading = Reading.Floats

  private[nn] def onSteps: OnSteps = OnSteps.Refuses

  private[nn] def signature(input: Shape): Signature =
    Signature(outputShape(input), Some(nativeKernel(input)), parameters(input), state(input))

  /** A network runs the kernel itself, and never calls this. */
  final override def createModel(context: LayerContext): LayerModel =
    throw new IllegalArgumentException(
      "A built-in layer runs on native tensors. Put it in a container to use it.")
}

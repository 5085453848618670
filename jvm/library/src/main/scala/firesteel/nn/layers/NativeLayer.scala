package firesteel.nn

import firesteel.nn.plan.{SequenceMode, InputKind, Signature}
import firesteel.nn.tensors.Kernel

/**
 * The base of the built-in layers, which run as Rust kernels. A subclass names its kernel and that
 * kernel's options. The kernel's own needs, such as its memory layouts, are declared in Rust.
 */
abstract class NativeLayer private[nn] () extends Layer {
  private[nn] override def enginesUsed(inherited: Engine): Set[Engine] = Set(inherited)

  /** The kernel's name and options, for rows of this shape. */
  private[nn] def nativeKernel(input: Shape): Kernel

  /** Whether the layer takes numbers or ids. */
  private[nn] def reads: InputKind = InputKind.Floats

  /** What the layer does with a row that is a sequence, such as tokens. The default is to fail. */
  private[nn] def sequenceMode: SequenceMode = SequenceMode.Refuses

  /** All that the planner needs to know of the layer, for rows of this shape. */
  private[nn] def signature(input: Shape): Signature =
    Signature(outputShape(input), Some(nativeKernel(input)), parameters(input), state(input))

  /** A network runs the kernel itself, and never calls this. */
  final override def createModel(context: LayerContext): LayerModel =
    throw new IllegalArgumentException(
      "A built-in layer runs on native tensors. Put it in a container to use it.")
}

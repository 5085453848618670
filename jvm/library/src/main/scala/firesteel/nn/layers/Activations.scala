package firesteel.nn

import firesteel.nn.plan.{Fusion, SequenceMode, Scope, Signature, Wire}
import firesteel.nn.tensors.Kernel

/**
 * An elementwise activation whose derivative follows from its output. The planner can therefore
 * fuse it into the layer before it, in training too.
 */
abstract class Activation private[nn] () extends NativeLayer {

  /** The options that select this activation in any kernel that applies it. */
  private[nn] def options: Seq[(String, Double)]

  final override def outputShape(input: Shape): Shape = input

  private[nn] final override def sequenceMode: SequenceMode = SequenceMode.Passes

  private[nn] final override def nativeKernel(input: Shape): Kernel =
    Kernel(Fusion.Activation, options).over(input).sizes("size" -> input.size)

  private[nn] final override def signature(input: Shape): Signature =
    super.signature(input).copy(fusedAs = Some(Kernel(Fusion.Activation, options)))
}

/** `y = 1 / (1 + exp(-x))`. */
final case class Sigmoid() extends Activation {
  private[nn] override def options: Seq[(String, Double)] = Seq("sigmoid" -> 1.0)
}

/** `y = tanh(x)`. */
final case class Tanh() extends Activation {
  private[nn] override def options: Seq[(String, Double)] = Seq("tanh" -> 1.0)
}

/** `y = max(x, 0)`. */
final case class ReLU() extends Activation {
  private[nn] override def options: Seq[(String, Double)] = Seq("relu" -> 1.0)
}

/** `y = x` above zero, and `negativeSlope * x` below. */
final case class LeakyReLU(negativeSlope: Double = 0.01) extends Activation {
  require(
    java.lang.Double.isFinite(negativeSlope),
    s"LeakyReLU needs a finite negativeSlope, but got $negativeSlope.")

  private[nn] override def options: Seq[(String, Double)] = Seq("negativeSlope" -> negativeSlope)
}

/** `y = x`: the empty branch of a `Sum` or a `Concat`. The planner leaves it out. */
final case class Identity() extends Activation {
  private[nn] override def options: Seq[(String, Double)] = Nil

  private[nn] override def addTo(scope: Scope, inputs: Seq[Wire]): Seq[Wire] = inputs
}

/**
 * An elementwise activation whose derivative needs its input.
 *
 * @param fusesForInference whether it can be fused into the layer before it when no gradient is
 *   needed
 */
sealed abstract class InputActivation private[nn] (kind: String, fusesForInference: Boolean = false)
    extends NativeLayer {
  final override def outputShape(input: Shape): Shape = input

  private[nn] final override def sequenceMode: SequenceMode = SequenceMode.Passes

  private[nn] final override def nativeKernel(input: Shape): Kernel =
    Kernel(kind).sizes("size" -> input.size)

  private[nn] final override def signature(input: Shape): Signature = {
    val fusedAs = if (fusesForInference) Some(Kernel(Fusion.Curve).flags(kind -> true)) else None
    super.signature(input).copy(fusedAs = fusedAs)
  }
}

/** `y = x Φ(x)`, where `Φ` is the standard normal distribution function. */
final case class GELU() extends InputActivation("gelu", fusesForInference = true)

/** `y = x / (1 + exp(-x))`. */
final case class SiLU() extends InputActivation("silu")

/** `y = x tanh(ln(1 + exp(x)))`. */
final case class Mish() extends InputActivation("mish")

/** `y = 1.0507 x` above zero, and `1.7581 (exp(x) - 1)` below. */
final case class SELU() extends InputActivation("selu")

/** `y = x / 6 + 1 / 2`, clamped between 0 and 1. */
final case class Hardsigmoid() extends InputActivation("hardsigmoid")

/** `y = x` times its [[Hardsigmoid]]. */
final case class Hardswish() extends InputActivation("hardswish", fusesForInference = true)

/** `y = exp(x) / Σ exp(x)` over a flat row, or over each pixel's channels. */
final case class Softmax() extends NativeLayer {
  override def outputShape(input: Shape): Shape = input

  private[nn] override def sequenceMode: SequenceMode = SequenceMode.Passes

  private[nn] override def nativeKernel(input: Shape): Kernel = Kernel("softmax").over(input)
}

package firesteel.nn

import firesteel.nn.plan.{SequenceMode, Signature}
import firesteel.nn.tensors.Kernel

/**
 * In training, zeroes each element with probability `p` and scales the rest by `1 / (1 - p)`. The
 * network's seed decides which.
 */
final case class Dropout(p: Double = 0.5) extends NativeLayer {
  require(p >= 0 && p <= 1, s"Dropout needs p from 0 to 1, but got $p.")

  override def outputShape(input: Shape): Shape = input

  private[nn] override def sequenceMode: SequenceMode = SequenceMode.Passes

  private[nn] override def nativeKernel(input: Shape): Kernel =
    Kernel("dropout").sizes("size" -> input.size).reals("p" -> p)

  private[nn] override def signature(input: Shape): Signature =
    super.signature(input).copy(random = p > 0)
}

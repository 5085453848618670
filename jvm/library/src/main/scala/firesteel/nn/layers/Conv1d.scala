package firesteel.nn

import firesteel.nn.plan.{SequenceMode, Scope, Signature, Wire}
import firesteel.nn.tensors.Kernel

/**
 * Cross-correlation along a sequence, which keeps its length. A step is one position of the
 * sequence. `weight` has shape `[channels, input channels, kernel]`.
 *
 * @param padding `same` centres the kernel on each step, and `causal` ends it there
 */
final case class Conv1d(
    channels: Int,
    kernel: Int,
    dilation: Int = 1,
    padding: String = "same",
    bias: Boolean = true)
    extends NativeLayer {
  require(
    channels > 0 && kernel > 0 && dilation > 0,
    s"Conv1d needs channels, kernel and dilation above 0, but got $channels, $kernel and $dilation.")
  require(
    padding == "same" || padding == "causal",
    s"Conv1d's padding must be same or causal, but got '$padding'.")

  /** The distance, in steps, from the first position that the kernel reads to the last. */
  private val span: Int = Shape.checkedCount(BigInt(kernel - 1) * dilation, "The reach of a Conv1d")

  override def outputShape(input: Shape): Shape = Shape(channels)

  override def parameters(input: Shape): Seq[Parameter] =
    Parameter.affine(Shape(channels, input.size, kernel), bias)

  private[nn] override def nativeKernel(input: Shape): Kernel =
    Kernel("neighbours").sizes("channels" -> input.size).sizes(window.toSeq: _*)

  /**
   * It runs as two operators. The first gathers each step's neighbours, and the second is a
   * `Linear` on those, so an activation after it is fused as it is after any `Linear`.
   */
  private[nn] override def addTo(scope: Scope, inputs: Seq[Wire]): Seq[Wire] = {
    def gatherNeighbours(step: Shape): Signature =
      Signature(
        Shape(Tensor.length(kernel, step.size)),
        Some(nativeKernel(step)),
        maxSteps = RecurrentLayer.MaxSteps)
    def product(taps: Shape): Signature =
      Linear(channels, bias).signature(taps).copy(parameters =
        parameters(Shape(taps.size / kernel)))
    val gathered = scope.add(new Part("Neighbours", SequenceMode.Reads, gatherNeighbours), inputs)
    Seq(scope.add(new Part("Conv1d", SequenceMode.Passes, product, window), Seq(gathered)))
  }

  /** The kernel reads `taps` positions, of which the first lies `before` steps back. */
  private def window: Map[String, Int] =
    Map(
      "taps" -> kernel,
      "dilation" -> dilation,
      "before" -> (if (padding == "causal") span else span / 2))
}

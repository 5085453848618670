package firesteel.nn

import firesteel.nn.plan.{SequenceMode, Signature}
import firesteel.nn.tensors.Kernel

/**
 * Adds to each step of a sequence, such as a token or a point in time, a learned vector for its
 * position. `weight` has shape `[count, width]`.
 *
 * @param paddingIndex -1 for none. Otherwise, as in RoBERTa, positions are counted from the next
 *   number on, and a step whose id is this one uses the vector at this index
 */
final case class PositionEmbedding(count: Int, paddingIndex: Int = -1) extends NativeLayer {
  require(
    paddingIndex >= -1 && count > paddingIndex + 1,
    s"PositionEmbedding needs a count above 0 and above its paddingIndex + 1, but got $count and $paddingIndex.")

  override def outputShape(input: Shape): Shape = input

  override def parameters(input: Shape): Seq[Parameter] =
    Seq(Parameter("weight", Shape(count, input.size), Init.uniform(math.sqrt(3))))

  private[nn] override def sequenceMode: SequenceMode = SequenceMode.Reads

  private[nn] override def nativeKernel(input: Shape): Kernel =
    Kernel("positions")
      .sizes("count" -> count, "width" -> input.size)
      .sizes(Seq("paddingIndex" -> paddingIndex).filter(_._2 >= 0): _*)

  private[nn] override def signature(input: Shape): Signature =
    super.signature(input).copy(maxSteps = count - paddingIndex - 1)
}

/** The base of the layers that pool a sequence into one vector. An empty sequence gives zeros. */
sealed abstract class StepPooling private[nn] (mode: String, skipped: Int = 0) extends NativeLayer {
  final override def outputShape(input: Shape): Shape = input

  private[nn] final override def sequenceMode: SequenceMode = SequenceMode.Pools

  private[nn] final override def nativeKernel(input: Shape): Kernel =
    Kernel("stepPooling").sizes("width" -> input.size, "skipped" -> skipped).flags(mode -> true)
}

/** The mean of a sequence's steps. */
final case class MeanOverSteps() extends StepPooling("mean")

/** A sequence's last step. */
final case class LastStep() extends StepPooling("last")

/**
 * The poolings that published models use.
 *
 * @param how `first`, `last`, `max`, `mean`, or `root` for the sum divided by the square root of
 *   the number of steps
 * @param leftOut how many steps at the start are ignored, such as those of a prompt
 */
private[firesteel] final case class PooledSteps(how: String, leftOut: Int = 0)
    extends StepPooling(how, leftOut)

/**
 * Turns a grid of patches into a sequence, as a vision transformer does. The first step is the
 * learned class token `first`, and then each pixel's channels are one step.
 */
private[firesteel] final case class ImageSteps() extends NativeLayer {
  override def outputShape(input: Shape): Shape = Shape(input.channels)

  override def parameters(input: Shape): Seq[Parameter] =
    Seq(Parameter("first", outputShape(input), Init.constant(0)))

  private[nn] override def nativeKernel(input: Shape): Kernel = Kernel("imageSteps").over(input)

  private[nn] override def signature(input: Shape): Signature =
    super.signature(input).copy(steps = Some(input.pixels + 1))
}

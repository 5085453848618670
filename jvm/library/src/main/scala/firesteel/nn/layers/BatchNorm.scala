package firesteel.nn

import firesteel.nn.plan.{Fusion, Signature}
import firesteel.nn.tensors.Kernel

/**
 * Normalises each channel of an image, or each feature of a flat row. Training uses the mean and
 * variance of the batch, and inference uses the running ones that training has kept.
 *
 * @param momentum the weight of a new batch in the exponential average
 */
final case class BatchNorm(
    eps: Double = 1e-5,
    momentum: Double = 0.1,
    moments: Moments = Moments.Exponential)
    extends NativeLayer {
  require(eps > 0, s"BatchNorm needs eps above 0, but got $eps.")
  require(
    momentum >= 0 && momentum <= 1,
    s"BatchNorm needs momentum from 0 to 1, but got $momentum.")

  /** Whether it keeps the exact moments of the epoch's batches, and not a moving average. */
  private def keepsBatches: Boolean = moments == Moments.Batches

  override def outputShape(input: Shape): Shape = input

  override def parameters(input: Shape): Seq[Parameter] =
    Seq(perChannel(input, "weight", 1.0), perChannel(input, "bias", 0.0))

  override def state(input: Shape): Seq[Parameter] = {
    val kept = Seq(perChannel(input, "running_mean", 0.0), perChannel(input, "running_var", 1.0))
    if (keepsBatches) kept :+ Parameter("values_seen", Shape(1), Init.Unsaved) else kept
  }

  private def perChannel(input: Shape, name: String, start: Double): Parameter =
    Parameter(name, Shape(input.channels), Init.constant(start))

  private[nn] override def nativeKernel(input: Shape): Kernel =
    Kernel(Fusion.BatchNorm)
      .over(input)
      .reals("eps" -> eps, if (keepsBatches) "keepsBatches" -> 1.0 else "momentum" -> momentum)

  private[nn] override def signature(input: Shape): Signature = {
    val folded = Kernel(Fusion.BatchNorm).reals("eps" -> eps)
    super.signature(input).copy(fusedAs = Some(folded), poolsMoments = keepsBatches)
  }
}

/** How [[BatchNorm]] estimates the mean and variance that it uses for inference. */
sealed abstract class Moments extends Serializable

object Moments {

  /** An exponential average of the batches' moments, as in PyTorch. */
  case object Exponential extends Moments

  /** The exact moments of all rows since the epoch started. */
  case object Batches extends Moments

  private[firesteel] val byName: Map[String, Moments] =
    Map("exponential" -> Exponential, "batches" -> Batches)
}

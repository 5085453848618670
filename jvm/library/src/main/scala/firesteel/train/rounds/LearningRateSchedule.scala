package firesteel.train.rounds

/**
 * The learning-rate schedule: a linear warm-up to `peak`, followed by a `constant`, `step` or
 * `cosine` shape. The `step` shape is PyTorch's `StepLR`.
 *
 * @param warmupFraction the fraction of all optimizer steps that the warm-up takes
 * @param decayInterval the epochs between the drops of the `step` shape, or 0 for a third of all
 *   epochs
 * @param decayFactor what each of those drops multiplies the learning rate by
 */
private[firesteel] final case class LearningRateSchedule(
    peak: Double,
    shape: String = "constant",
    warmupFraction: Double = 0.0,
    decayInterval: Int = 0,
    decayFactor: Double = 0.1) {

  /** Whether the total number of epochs affects the learning rate of earlier optimizer steps. */
  def dependsOnMaxIter: Boolean =
    warmupFraction > 0 || shape == "cosine" || (shape == "step" && decayInterval == 0)

  /** The learning rate at the optimizer step `step`, which counts from 0 across all epochs. */
  def learningRate(step: Long, epochSteps: Int, epochs: Int): Double = {
    val total = epochSteps.toLong * epochs
    val warmup = math.round(warmupFraction * total.toDouble)
    val share =
      if (step < warmup) (step + 1.0) / warmup.toDouble
      else if (shape == "cosine") cosine(step - warmup, total - warmup)
      else if (shape == "step")
        math.pow(decayFactor, (step / epochSteps / interval(epochs)).toDouble)
      else 1.0
    peak * share
  }

  private def cosine(done: Long, all: Long): Double =
    (1 + math.cos(math.Pi * done.toDouble / all.toDouble)) / 2

  private def interval(epochs: Int): Long =
    if (decayInterval > 0) decayInterval.toLong else BatchAssignment.ceiling(epochs.toLong, 3)
}

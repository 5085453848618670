package firesteel.train.rounds

import firesteel.nn.runtime.UpdateRule
import firesteel.train.RoundSizes

/**
 * How workers step, so that their mean gets about as far on its rows as one worker would. A mean of
 * steps is steadier than each, but no longer.
 *
 * @param gain multiplies the step size, once warmed up
 * @param outerMomentum Nesterov's, on the merged step of a round of so many steps
 */
private[firesteel] final case class Pace(
    rule: UpdateRule,
    gain: Double,
    warmUpSteps: Int,
    outerMomentum: Int => Double) {

  /** `step` counts from 0. */
  def gainAt(step: Long): Double = 1 + (gain - 1) * ((step + 1.0) / warmUpSteps).min(1.0)
}

private[firesteel] object Pace {

  /** Of Adam's squares in a round. They travel in 16 bits, where much less would round away. */
  private val LeastDecay: Double = 1.0 / 64

  /** Beyond it, the loss's curvature limits a step, and not its noise. */
  private val MaxGain: Double = math.sqrt(8)

  /**
   * The solver as it is. In a round that its own momentum outlasts, an outer one would compound
   * with it and overshoot.
   */
  def plain(rule: UpdateRule, workers: Int): Pace = {
    val momentum = (1 - 1.0 / workers).min(0.75)
    Pace(rule, 1, 1, steps => if (steps <= rule.memorySteps.max(10.0) + 1) 0.0 else momentum)
  }

  /**
   * Adam's momentum moves to the merge, as far as a round is too short for it. Together with the
   * gain, that makes a step about as many times longer as there are workers. In a long round a
   * larger step would only drive the workers apart.
   */
  def scaled(rule: UpdateRule, sizes: RoundSizes): Pace =
    if (rule.kernel.kind != "adam") plain(rule, sizes.workers)
    else {
      val steps = sizes.stepsPerRound.toDouble
      val joined = sizes.workers.toDouble.min(64 / steps).max(1)
      val options = rule.kernel.options.map {
        case ("beta1", beta) => "beta1" -> beta.min(1 - 8 / steps).max(0)
        case ("beta2", beta) =>
          "beta2" -> math.pow(beta, joined).min(math.pow(1 - LeastDecay, 1 / steps))
        case other => other
      }
      val momentum = (1 - math.pow(sizes.workers.toDouble, -2.0 / 3)).min(0.9)
      Pace(
        rule.copy(kernel = rule.kernel.copy(options = options)),
        math.sqrt(joined / 2).max(1).min(MaxGain),
        (2 * sizes.stepsPerRound).max(8),
        _ => momentum)
    }
}

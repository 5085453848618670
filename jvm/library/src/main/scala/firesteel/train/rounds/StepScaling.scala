package firesteel.train.rounds

import firesteel.nn.runtime.UpdateRule
import firesteel.train.RoundSizes

/**
 * Adjusts the optimizer for local SGD, so that several workers make about as much progress on an
 * epoch as a single worker would. Averaging the workers' steps reduces noise but does not enlarge
 * the step, so without this they would learn more slowly. A round is the optimizer steps between
 * two averagings. The constants here are heuristics, which `docs/clusters.md` lists.
 *
 * @param rule the update rule that each worker uses
 * @param gain the factor on the learning rate, once `warmUpSteps` steps have passed
 * @param outerMomentum the Nesterov momentum on the change of the averaged weights from round to
 *   round, given the steps in the round
 */
private[firesteel] final case class StepScaling(
    rule: UpdateRule,
    gain: Double,
    warmUpSteps: Int,
    outerMomentum: Int => Double) {

  /** The factor on the learning rate at `step`, which counts from 0. It rises linearly from 1. */
  def gainAt(step: Long): Double = 1 + (gain - 1) * ((step + 1.0) / warmUpSteps).min(1.0)
}

private[firesteel] object StepScaling {

  /**
   * The least that Adam's second moment must decay in a round. It travels in bfloat16, where a much
   * smaller change would be rounded away.
   */
  private val MinDecay: Double = 1.0 / 64

  /** Beyond this factor, the step size is limited by the curvature of the loss rather than by noise. */
  private val MaxGain: Double = math.sqrt(8)

  /**
   * Leaves the optimizer as it is, and adds outer momentum. Short rounds get none, because it would
   * compound with the optimizer's own momentum and overshoot.
   */
  def plain(rule: UpdateRule, workers: Int): StepScaling = {
    val momentum = (1 - 1.0 / workers).min(0.75)
    // `memorySteps` is for about how many steps the optimizer's own momentum remembers a gradient.
    StepScaling(rule, 1, 1, steps => if (steps <= rule.memorySteps.max(10.0) + 1) 0.0 else momentum)
  }

  /**
   * For Adam, moves momentum from the workers to the averaging step, the more so the shorter a
   * round is, and raises the learning rate. Together these lengthen a step roughly in proportion to
   * the number of workers. Long rounds get less, since larger steps would only drive the workers
   * apart.
   */
  def scaled(rule: UpdateRule, sizes: RoundSizes): StepScaling =
    if (rule.kernel.kind != "adam") plain(rule, sizes.workers)
    else {
      val steps = sizes.stepsPerRound.toDouble
      // The workers count for less once a round has more than 64 steps over all of them.
      val effectiveWorkers = sizes.workers.toDouble.min(64 / steps).max(1)
      // The first moment may remember at most an eighth of a round. The second decays as if each
      // step stood for one step of every effective worker.
      val options = rule.kernel.options.map {
        case ("beta1", beta) => "beta1" -> beta.min(1 - 8 / steps).max(0)
        case ("beta2", beta) =>
          "beta2" -> math.pow(beta, effectiveWorkers).min(math.pow(1 - MinDecay, 1 / steps))
        case other => other
      }
      val momentum = (1 - math.pow(sizes.workers.toDouble, -2.0 / 3)).min(0.9)
      StepScaling(
        rule.copy(kernel = rule.kernel.copy(options = options)),
        // The learning rate grows with the root of the workers, and warms up over two rounds.
        math.sqrt(effectiveWorkers / 2).max(1).min(MaxGain),
        (2 * sizes.stepsPerRound).max(8),
        _ => momentum)
    }
}

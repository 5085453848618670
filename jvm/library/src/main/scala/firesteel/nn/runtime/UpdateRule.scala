package firesteel.nn.runtime

import java.util.regex.Pattern

import firesteel.Messages
import firesteel.nn.tensors.Kernel

/**
 * The settings of a mini-batch optimiser, SGD or Adam, which [[Optimiser]] applies. A step here is
 * one update of the weights.
 *
 * @param kernel the native solver, with its own options
 * @param slots how many numbers of state it keeps for each weight
 * @param memorySteps for about how many steps a gradient keeps its effect
 * @param regParam the strength of the L2 penalty
 * @param maxGradNorm the norm to which the gradient is clipped, or 0 for no clipping
 */
private[firesteel] final case class UpdateRule(
    kernel: Kernel,
    slots: Int,
    memorySteps: Double = 1.0,
    weightDecay: Double = 0.0,
    regParam: Double = 0.0,
    maxGradNorm: Double = 0.0,
    stepSizeFactors: Factors = Factors("stepSizeFactors"),
    weightDecayFactors: Factors = Factors("weightDecayFactors"))

private[firesteel] object UpdateRule {
  def sgd(momentum: Double = 0.0, nesterov: Boolean = false): UpdateRule = {
    require(!nesterov || momentum > 0, "nesterov needs a momentum above 0, such as 0.9.")
    UpdateRule(
      Kernel("sgd").reals("momentum" -> momentum).flags("nesterov" -> nesterov),
      slots = if (momentum > 0) 1 else 0,
      memorySteps = 1 / (1 - momentum))
  }

  def adam(beta1: Double = 0.9, beta2: Double = 0.999, epsilon: Double = 1e-8): UpdateRule =
    UpdateRule(
      Kernel("adam").reals("beta1" -> beta1, "beta2" -> beta2, "epsilon" -> epsilon),
      slots = 2,
      memorySteps = math.round(1 / (1 - beta1)).toDouble)
}

/**
 * Multipliers of the step size or the weight decay, by the name of a container, a layer or a
 * parameter. `*` matches any text. A parameter gets the product of all that match it.
 *
 * @param param the Spark param that sets them, for error messages
 */
private[firesteel] final case class Factors(
    param: String,
    byName: Map[String, Double] = Map.empty) {
  def of(parameter: String): Double = {
    val covering = byName.keys.toSeq.sorted.filter(Factors.covers(_, parameter))
    covering.map(byName).product
  }

  /** The entries that match at least one of these parameters. */
  def covering(parameters: Seq[String]): Map[String, Double] =
    byName.filter { case (name, _) => parameters.exists(Factors.covers(name, _)) }

  /** Refuses a name that matches no parameter, a mistake that would otherwise go unseen. */
  def check(parameters: Seq[String]): Unit =
    for (name <- byName.keys) {
      require(
        parameters.exists(Factors.covers(name, _)),
        s"$param has '$name', which names no parameter and nothing that holds one. " +
          s"The parameters are ${Messages.listed(parameters, 20)}.")
    }
}

private[firesteel] object Factors {
  private def covers(name: String, parameter: String): Boolean = {
    val pattern = name.stripSuffix(".").split("\\*", -1).map(Pattern.quote).mkString(".*")
    Pattern.compile(s"$pattern(\\..*)?", Pattern.DOTALL).matcher(parameter).matches
  }
}

package firesteel.nn

import firesteel.nn.plan.Signature
import firesteel.nn.tensors.Kernel

/**
 * A restricted Boltzmann machine, as the belief networks use it. Layers that have the same `path`
 * share their weights, and each computes a different quantity of that one machine.
 *
 * @param gaussian whether the visible units are Gaussian, and not binary
 * @param gives what the layer computes: `hidden`, `freeEnergy`, `visible` (from hidden values),
 *   `sample`, or `contrast` for training by contrastive divergence
 * @param steps the number of steps of Gibbs sampling
 * @param chains the number of persistent chains, or 0 to start a chain from each row
 */
private[firesteel] final case class Boltzmann(
    path: String,
    visible: Int,
    hidden: Int,
    gaussian: Boolean,
    gives: String,
    steps: Int = 1,
    chains: Int = 0)
    extends NativeLayer {

  override def outputShape(input: Shape): Shape = gives match {
    case "hidden" => Shape(hidden)
    case "visible" | "sample" => Shape(visible)
    case _ => Shape(1)
  }

  override def parameters(input: Shape): Seq[Parameter] = Seq(
    Parameter("weight", Shape(hidden, visible), Init.uniform(0.02)),
    Parameter("bias", Shape(hidden), Init.constant(0)),
    Parameter("visible_bias", Shape(visible), Init.constant(0)))

  override def state(input: Shape): Seq[Parameter] =
    if (chains == 0) Nil else Seq(Parameter("chains", Shape(chains, hidden), Init.Unsaved))

  private[nn] override def nativeKernel(input: Shape): Kernel =
    Kernel("boltzmann")
      .sizes("visibleSize" -> visible, "hiddenSize" -> hidden, "steps" -> steps, "chains" -> chains)
      .flags("gaussian" -> gaussian, gives -> true)

  /** The layer's weights are tied by `path`, and its chains are never averaged between workers. */
  private[nn] override def signature(input: Shape): Signature =
    super.signature(input).copy(
      random = gives == "contrast",
      sharedAs = Some(path),
      drawsState = true)
}

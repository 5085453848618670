package firesteel.nn

import firesteel.nn.plan.{OnSteps, Operator, Signature}

/**
 * One of the operators that a layer runs as.
 *
 * @param options what an export needs to know of it
 */
private[firesteel] final class Part(
    override val kind: String,
    override val onSteps: OnSteps,
    bound: Shape => Signature,
    val options: Map[String, Int] = Map.empty)
    extends Operator {

  override def bind(inputs: Seq[Shape]): Signature = {
    require(inputs.length == 1, "It takes one input; join them with Graph.concat or Graph.sum.")
    bound(inputs.head)
  }
}

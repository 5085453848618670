package firesteel.nn.plan

import firesteel.nn.tensors.{Kernel, Steps}

/**
 * The sequence lengths that an operator reads and writes.
 *
 * @param arriving the length of its first input
 * @param seesRows whether its kernel must know where each row ends. If not, it gets the steps of
 *   all rows as one tall matrix
 */
private[firesteel] final case class Stepping(arriving: Steps, output: Steps, seesRows: Boolean) {

  /** The input whose ids tell the kernel where each row's steps lie. */
  def bounds: Option[String] = arriving match {
    case Steps.Of(input) if seesRows => Some(input)
    case _ => None
  }

  /** `kernel` with the options that tell it about these lengths. */
  def applied(kernel: Kernel): Kernel = arriving match {
    case Steps.Fixed(count) if seesRows => kernel.sizes("steps" -> count)
    case _ => kernel.flags("sequence" -> (bounds.nonEmpty && output != Steps.One))
  }
}

private[firesteel] object Stepping {

  /** Throws `IllegalArgumentException`, saying what the operator needs, if `inputs` do not suit. */
  def of(operator: Operator, signature: Signature, inputs: Seq[Steps]): Stepping = {
    val first = inputs.head
    operator.onSteps match {
      case OnSteps.Refuses =>
        require(
          operator.reads == Reading.IdSequences || inputs.forall(_ == Steps.One),
          "It takes no sequence; put MeanOverSteps or LastStep before it.")
        Stepping(first, signature.steps.fold[Steps](Steps.One)(Steps.Fixed), seesRows = true)
      case OnSteps.Passes =>
        require(
          inputs.forall(_ == first) || inputs.forall(_.isInstanceOf[Steps.Of]),
          "Its inputs must all be sequences of one length, or none may be.")
        Stepping(first, first, seesRows = operator.reads != Reading.Floats)
      case mixesSteps =>
        require(
          first != Steps.One,
          "It needs a sequence: an input, or an Embedding of one, that only such layers read.")
        Stepping(first, if (mixesSteps == OnSteps.Pools) Steps.One else first, seesRows = true)
    }
  }
}

package firesteel.nn.plan

import firesteel.nn.tensors.{Kernel, Steps}

/**
 * The sequence lengths that an [[Operator]] reads and writes. A step here is one item of a
 * sequence, such as a token or a point in time.
 *
 * @param arriving the length of its first input
 * @param seesRows whether its kernel must know where each row ends. If not, it gets the steps of
 *   all rows as one tall matrix
 */
private[firesteel] final case class StepMapping(arriving: Steps, output: Steps, seesRows: Boolean) {

  /** The name of the input that tells the kernel where each row starts, if lengths vary. */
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

private[firesteel] object StepMapping {

  /** Infers the mapping, or throws an `IllegalArgumentException` that says what is needed. */
  def of(operator: Operator, signature: Signature, inputs: Seq[Steps]): StepMapping = {
    val first = inputs.head
    operator.sequenceMode match {
      case SequenceMode.Refuses =>
        require(
          operator.reads == InputKind.IdSequences || inputs.forall(_ == Steps.One),
          "It takes no sequence; put MeanOverSteps or LastStep before it.")
        StepMapping(first, signature.steps.fold[Steps](Steps.One)(Steps.Fixed), seesRows = true)
      case SequenceMode.Passes =>
        require(
          inputs.forall(_ == first) || inputs.forall(_.isInstanceOf[Steps.Of]),
          "Its inputs must all be sequences of one length, or none may be.")
        StepMapping(first, first, seesRows = operator.reads != InputKind.Floats)
      case mixesSteps =>
        require(
          first != Steps.One,
          "It needs a sequence: an input, or an Embedding of one, that only such layers read.")
        StepMapping(
          first,
          if (mixesSteps == SequenceMode.Pools) Steps.One else first,
          seesRows = true)
    }
  }
}

package firesteel.nn

import firesteel.nn.plan.{SequenceMode, Operator, Signature}

/**
 * One [[Operator]] of a layer that runs as several, such as one direction of one layer of a stacked
 * LSTM.
 *
 * @param signatureFor gives its output shape, kernel and parameters for the shape of its input
 * @param options what the ONNX export needs to know about it
 */
private[firesteel] final class Part(
    override val kind: String,
    override val sequenceMode: SequenceMode,
    signatureFor: Shape => Signature,
    val options: Map[String, Int] = Map.empty)
    extends Operator {

  override def bind(inputs: Seq[Shape]): Signature = {
    require(inputs.length == 1, "It takes one input; join them with Graph.concat or Graph.sum.")
    signatureFor(inputs.head)
  }
}

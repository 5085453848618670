package firesteel.nn.layers

import firesteel.nn.{Layer, LayerContext, NativeLayer, Shape, Tensor}
import firesteel.nn.plan.{Node, SequenceMode, InputKind, Signature}
import firesteel.nn.runtime.{JvmOperator, JvmRunner, Memory}

/**
 * Adapts a [[Layer]] to what the planner and the executor work with. A built-in layer names its
 * kernel, and a user's layer runs in the JVM.
 */
private[firesteel] final class LayerOperator(val layer: Layer) extends JvmOperator {

  /** The class's simple name, without the numbers that an anonymous class gets. */
  override def kind: String =
    layer.getClass.getName.split("[.$]").filterNot(_.forall(_.isDigit)).last

  override def reads: InputKind = layer match {
    case native: NativeLayer => native.reads
    case _ => InputKind.Floats
  }

  override def sequenceMode: SequenceMode = layer match {
    case native: NativeLayer => native.sequenceMode
    case _ => SequenceMode.Refuses
  }

  /** Infers the output's shape and the parameters. A user's layer has no native kernel. */
  override def bind(inputs: Seq[Shape]): Signature = {
    require(inputs.length == 1, "It takes one input; join them with Graph.concat or Graph.sum.")
    val input = inputs.head
    layer match {
      case native: NativeLayer => native.signature(input)
      case _ =>
        Signature(layer.outputShape(input), None, layer.parameters(input), layer.state(input))
    }
  }

  /** Creates a user's layer for one running network, in the form that the executor calls. */
  private[nn] override def start(memory: Memory, node: Node): JvmRunner = new JvmRunner {
    private val model = layer.createModel(new LayerContext(memory, node))

    override def forward(input: Tensor, output: Tensor, training: Boolean): Unit =
      model.forward(input, output, training)

    override def backward(
        input: Tensor,
        output: Tensor,
        gradient: Tensor,
        inputGradient: Option[Tensor]): Unit =
      model.backward(input, output, gradient, inputGradient)

    override def startEpoch(): Unit = model.startEpoch()
    override def close(): Unit = model.close()
  }
}

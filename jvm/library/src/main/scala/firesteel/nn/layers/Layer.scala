package firesteel.nn

import firesteel.nn.layers.LayerOperator
import firesteel.nn.plan.{Scope, Wire}

/**
 * An immutable description of one layer. To write a layer, extend this trait and [[LayerModel]].
 * Every shape here is that of one row, without the batch size.
 */
trait Layer extends Module {

  /**
   * The shape of an output row. If the layer cannot take `input`, throw an
   * `IllegalArgumentException` that says what it needs.
   */
  def outputShape(input: Shape): Shape

  /** The parameters that training updates. */
  def parameters(input: Shape): Seq[Parameter] = Nil

  /**
   * Values that the layer updates itself, such as running averages. They are saved with the
   * weights.
   */
  def state(input: Shape): Seq[Parameter] = Nil

  /** Called once for each running network, before its first forward pass. */
  def createModel(context: LayerContext): LayerModel

  private[nn] override def enginesUsed(inherited: Engine): Set[Engine] = Set(Engine.Scala)

  private[nn] override def addTo(scope: Scope, inputs: Seq[Wire]): Seq[Wire] =
    Seq(scope.add(new LayerOperator(this), inputs))
}

/**
 * The computation of a [[Layer]] in one running network. One thread calls it at a time, with
 * batches of any number of rows.
 */
trait LayerModel extends AutoCloseable {

  /** Computes a batch, and stores it with `output.assign`. It must not change `input`. */
  def forward(input: Tensor, output: Tensor, training: Boolean): Unit

  /**
   * Called after a training `forward`, with the same `input` and `output`. It adds the parameters'
   * gradients with `LayerContext.addGradient`, and assigns `inputGradient` if there is one.
   */
  def backward(
      input: Tensor,
      output: Tensor,
      outputGradient: Tensor,
      inputGradient: Option[Tensor]): Unit

  /** Called before each epoch of `sgd` or `adam`. */
  def startEpoch(): Unit = ()

  /** Called when the network closes. */
  override def close(): Unit = ()
}

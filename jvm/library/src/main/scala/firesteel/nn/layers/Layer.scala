package firesteel.nn

import firesteel.nn.layers.LayerOperator
import firesteel.nn.plan.{Scope, Wire}

/**
 * An immutable description of one step of a network. To add a layer, extend this trait and
 * [[LayerModel]]. Shapes are those of one row.
 */
trait Layer extends Module {

  /** Throws `IllegalArgumentException`, saying what it needs, if `input` does not suit. */
  def outputShape(input: Shape): Shape

  /** What a solver trains. */
  def parameters(input: Shape): Seq[Parameter] = Nil

  /** What the layer updates by itself, such as running averages. It is saved with the weights. */
  def state(input: Shape): Seq[Parameter] = Nil

  /** Called once for each running network, before its first forward pass. */
  def createModel(context: LayerContext): LayerModel

  private[nn] override def enginesUnder(inherited: Engine): Set[Engine] = Set(Engine.Scala)

  private[nn] override def addTo(scope: Scope, inputs: Seq[Wire]): Seq[Wire] =
    Seq(scope.add(new LayerOperator(this), inputs))
}

/** A running layer. One thread calls it at a time, with batches of any number of rows. */
trait LayerModel extends AutoCloseable {

  /** Assigns `output`, and leaves `input` as it is. */
  def forward(input: Tensor, output: Tensor, training: Boolean): Unit

  /**
   * Follows a training `forward` with the same `input` and `output`. It adds the parameters'
   * gradients through its context, and assigns `inputGradient` if one is wanted.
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

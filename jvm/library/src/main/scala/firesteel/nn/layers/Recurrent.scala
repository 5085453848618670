package firesteel.nn

import firesteel.nn.plan.{SequenceMode, Operator, Scope, Signature, Wire}
import firesteel.nn.tensors.Kernel

/** PyTorch's `LSTM`, from a state of zeros. It gives the last layer's output at each time step. */
final case class LSTM(
    hiddenSize: Int,
    numLayers: Int = 1,
    bidirectional: Boolean = false,
    dropout: Double = 0.0,
    bias: Boolean = true)
    extends RecurrentLayer("LSTM", gates = 4)

/** PyTorch's `GRU`, from a state of zeros. It gives the last layer's output at each time step. */
final case class GRU(
    hiddenSize: Int,
    numLayers: Int = 1,
    bidirectional: Boolean = false,
    dropout: Double = 0.0,
    bias: Boolean = true)
    extends RecurrentLayer("GRU", gates = 3)

/**
 * The base of [[LSTM]] and [[GRU]]. Such a module runs as several operators, one for each of its
 * stacked layers and directions.
 *
 * @param gates how many gates' weights are stacked in each matrix, as in PyTorch
 */
sealed abstract class RecurrentLayer private[nn] (kind: String, gates: Int) extends NativeLayer {
  def hiddenSize: Int
  def numLayers: Int

  /** Whether each layer also reads the sequence backwards, and joins that output to its own. */
  def bidirectional: Boolean

  /** The dropout that training applies to the outputs of every layer but the last. */
  def dropout: Double
  def bias: Boolean

  require(hiddenSize > 0, s"${kind} needs a hiddenSize above 0, but got $hiddenSize.")
  require(
    numLayers > 0 && numLayers <= 100,
    s"${kind} needs numLayers from 1 to 100, but got $numLayers.")
  require(
    dropout >= 0 && dropout < 1,
    s"${kind} needs dropout from 0 to under 1, but got $dropout.")

  final override def outputShape(input: Shape): Shape =
    Shape(Tensor.length(directions.length, hiddenSize))

  final override def parameters(input: Shape): Seq[Parameter] =
    for {
      layer <- 0 until numLayers
      reversed <- directions
      layerInput = if (layer == 0) input else outputShape(input)
      parameter <- sweep(layer, reversed)(layerInput).parameters
    } yield parameter

  private[nn] final override def nativeKernel(input: Shape): Kernel =
    Kernel(kind.toLowerCase(java.util.Locale.ROOT)).sizes(
      "inputs" -> input.size,
      "size" -> hiddenSize).flags("bias" -> bias)

  private[nn] final override def addTo(scope: Scope, inputs: Seq[Wire]): Seq[Wire] =
    (0 until numLayers).foldLeft(inputs) { (below, layer) =>
      val dropped =
        if (layer > 0 && dropout > 0) Dropout(dropout).addTo(scope, below) else below
      val sweeps = directions.map { reversed =>
        val options = Map("layer" -> layer, "reversed" -> (if (reversed) 1 else 0))
        scope.add(new Part(kind, SequenceMode.Reads, sweep(layer, reversed), options), dropped)
      }
      if (bidirectional) Seq(scope.add(RecurrentLayer.JoinDirections, sweeps)) else sweeps
    }

  /** For each direction, whether it reads the sequence backwards. */
  private def directions: Seq[Boolean] = if (bidirectional) Seq(false, true) else Seq(false)

  /**
   * The output shape, kernel and parameters of one layer's pass over the sequence in one direction.
   * `step` is the shape of one time step of its input. The names are PyTorch's.
   */
  private def sweep(layer: Int, reversed: Boolean)(step: Shape): Signature = {
    val rows = Tensor.length(gates, hiddenSize)
    val matrices =
      Seq("weight_ih" -> Shape(rows, step.size), "weight_hh" -> Shape(rows, hiddenSize))
    val biases = if (bias) Seq("bias_ih" -> Shape(rows), "bias_hh" -> Shape(rows)) else Nil
    val parameters = (matrices ++ biases).map { case (name, shape) =>
      Parameter(
        s"${name}_l$layer${if (reversed) "_reverse" else ""}",
        shape,
        Init.uniform(1 / math.sqrt(hiddenSize.toDouble)))
    }
    val kernel = nativeKernel(step).flags("reversed" -> reversed)
    Signature(
      Shape(hiddenSize),
      Some(kernel),
      parameters,
      maxSteps = RecurrentLayer.MaxSteps,
      recurs = true)
  }
}

private[firesteel] object RecurrentLayer {

  /**
   * The longest sequence. Training keeps every time step, so longer rows would fill a task's
   * memory.
   */
  val MaxSteps: Int = 100000

  /** Concatenates the two directions. It cannot use `Concat`, since containers depend on layers. */
  private object JoinDirections extends Operator {
    override def kind: String = "Concat"
    override def sequenceMode: SequenceMode = SequenceMode.Passes

    override def bind(inputs: Seq[Shape]): Signature = {
      val size = inputs.head.size
      Signature(
        Shape(2 * size),
        Some(Kernel("concat").sizes(
          "inputs" -> 2,
          "pixels" -> 1,
          "channels0" -> size,
          "channels1" -> size)))
    }
  }
}

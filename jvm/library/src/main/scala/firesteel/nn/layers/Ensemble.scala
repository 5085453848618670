package firesteel.nn

import firesteel.nn.plan.Signature
import firesteel.nn.tensors.Kernel

/**
 * The network of the tabular estimators: an ensemble of perceptrons that all read the same row. The
 * first size of every parameter is the number of members.
 *
 * An input row has three parts, in this order: `places` numbers, `plain` values, and for each of
 * the `tables` a vector of `tableWidth` values for each member.
 *
 * @param places how many numeric features come as ranks from 0 to 1, which each member embeds
 * @param plain how many values are used as they are
 * @param tables how many categorical features were looked up in embedding tables before this layer
 * @param levels a rank's embedding is a sum of this many piecewise-linear curves, with 4, 16, 64…
 *   pieces
 * @param placeWidth the size of a rank's embedding
 * @param width the size of a hidden layer
 * @param depth the number of hidden layers, each followed by SiLU and dropout
 * @param averaged whether it gives the members' mean, and not each member's outputs end to end
 */
private[firesteel] final case class Ensemble(
    members: Int,
    places: Int,
    plain: Int,
    tables: Int,
    tableWidth: Int,
    levels: Int,
    placeWidth: Int,
    width: Int,
    depth: Int,
    outputs: Int,
    dropout: Double,
    averaged: Boolean)
    extends NativeLayer {

  /** The levels that have parameters. There are none if no feature is a rank. */
  def usedLevels: Range = 0 until (if (places > 0) levels else 0)

  /** The number of inputs to one member's layer of this index, where the first layer is 0. */
  def inputsOf(layer: Int): Int =
    if (layer == 0) places * placeWidth + plain + tables * tableWidth else width

  override def outputShape(input: Shape): Shape = {
    val size = places + plain + tables * members * tableWidth
    require(input == Shape(size), s"It needs rows of shape [$size].")
    Shape(if (averaged) outputs else members * outputs)
  }

  /** The last layer starts at zero, so that every member starts from the label's prior. */
  override def parameters(input: Shape): Seq[Parameter] = {
    val curves = usedLevels.map { level =>
      // A level has 4^(level + 1) pieces, and stores a vector at each of their end points.
      val shape = Shape(members, (4 << 2 * level) + 1, places, placeWidth)
      Parameter(
        Ensemble.level(level),
        shape,
        Ensemble.uniformWithDeviation(Ensemble.InitialDeviation / (1 << level)))
    }
    val layers = (0 to depth).flatMap { layer =>
      val (layerOutputs, gain) = if (layer == depth) (outputs, 0.0) else (width, 1.0)
      val weights = Ensemble.uniformWithDeviation(gain / math.sqrt(inputsOf(layer).toDouble))
      val biases = Ensemble.uniformWithDeviation(gain * Ensemble.InitialDeviation)
      Seq(
        Parameter(Ensemble.weight(layer), Shape(members, layerOutputs, inputsOf(layer)), weights),
        Parameter(Ensemble.bias(layer), Shape(members, layerOutputs), biases))
    }
    (curves :+ Parameter(Ensemble.Scale, Shape(members, inputsOf(0)), Init.constant(1))) ++ layers
  }

  private[nn] override def nativeKernel(input: Shape): Kernel =
    Kernel("ensemble")
      .sizes("members" -> members, "width" -> width, "depth" -> depth, "outputs" -> outputs)
      .sizes("places" -> places, "placeWidth" -> placeWidth, "levels" -> usedLevels.length)
      .sizes("plain" -> plain, "tables" -> tables, "tableWidth" -> tableWidth)
      .reals("dropout" -> dropout)
      .flags("averaged" -> averaged)

  private[nn] override def signature(input: Shape): Signature =
    super.signature(input).copy(random = dropout > 0)
}

private[firesteel] object Ensemble {

  // The names of the parameters. `Scale` multiplies each input of a member's first layer.
  val Scale: String = "scale"
  def level(index: Int): String = s"level$index"
  def weight(layer: Int): String = s"weight$layer"
  def bias(layer: Int): String = s"bias$layer"

  /** The deviation with which the biases and the coarsest curves start. */
  private val InitialDeviation: Double = 0.3

  /** A uniform distribution between -b and b has a standard deviation of b / √3. */
  private def uniformWithDeviation(deviation: Double): Init = Init.uniform(math.sqrt(3) * deviation)
}

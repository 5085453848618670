package firesteel.nn

import firesteel.nn.plan.Signature
import firesteel.nn.tensors.Kernel

/**
 * Perceptrons that read one table row side by side. A row has `places` from 0 to 1, which each
 * member embeds, then `plain` values, and then for each of the `tables` a stretch for each member.
 * Every parameter has the members as its first size.
 *
 * @param levels a place's embedding is a sum of piecewise-linear curves, with 4, 16, 64… pieces
 * @param depth the hidden layers, each followed by SiLU and dropout
 * @param averaged whether it gives the members' mean, and not their outputs end to end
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

  /** None without places. */
  def usedLevels: Range = 0 until (if (places > 0) levels else 0)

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
      val shape = Shape(members, (4 << 2 * level) + 1, places, placeWidth)
      Parameter(Ensemble.level(level), shape, Ensemble.spread(Ensemble.Spread / (1 << level)))
    }
    val layers = (0 to depth).flatMap { layer =>
      val (own, gain) = if (layer == depth) (outputs, 0.0) else (width, 1.0)
      val weights = Ensemble.spread(gain / math.sqrt(inputsOf(layer).toDouble))
      val biases = Ensemble.spread(gain * Ensemble.Spread)
      Seq(
        Parameter(Ensemble.weight(layer), Shape(members, own, inputsOf(layer)), weights),
        Parameter(Ensemble.bias(layer), Shape(members, own), biases))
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

  // The names of the parameters.
  val Scale: String = "scale"
  def level(index: Int): String = s"level$index"
  def weight(layer: Int): String = s"weight$layer"
  def bias(layer: Int): String = s"bias$layer"

  /** The deviation with which the biases and the coarsest curves start. */
  private val Spread: Double = 0.3

  private def spread(deviation: Double): Init = Init.uniform(math.sqrt(3) * deviation)
}

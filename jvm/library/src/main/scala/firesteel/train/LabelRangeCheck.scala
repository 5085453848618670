package firesteel.train

import firesteel.nn.plan.{Node, Wire}

/**
 * Refuses a regression whose labels the network's last layer cannot produce, or could reach only
 * after far too much training. [[Standardizer]] calls `checkUnscaled` and `checkUnshifted` only
 * once it has failed to fold the labels' scale, or their mean, into the weights.
 */
private[train] object LabelRangeCheck {

  /** The output range of each kind of layer that has a bounded one. */
  private val Ranges: Map[String, (Double, Double)] = Map(
    "Sigmoid" -> (0.0 -> 1.0),
    "Hardsigmoid" -> (0.0 -> 1.0),
    "Softmax" -> (0.0 -> 1.0),
    "Tanh" -> (-1.0 -> 1.0),
    "GRU" -> (-1.0 -> 1.0),
    "LSTM" -> (-1.0 -> 1.0),
    "ReLU" -> (0.0 -> Double.PositiveInfinity),
    "GELU" -> (-0.17 -> Double.PositiveInfinity),
    "SiLU" -> (-0.28 -> Double.PositiveInfinity),
    "Mish" -> (-0.31 -> Double.PositiveInfinity),
    "Hardswish" -> (-0.375 -> Double.PositiveInfinity),
    "SELU" -> (-1.76 -> Double.PositiveInfinity))

  private val OptOutAdvice: String = "To train it as it is, set standardization to false."

  def isBounded(last: Option[Node]): Boolean = rangeOf(last).nonEmpty

  /**
   * Refuses labels outside the last layer's range. Labels that are only slightly outside, for
   * instance by rounding, do almost no harm and are allowed.
   */
  def checkRange(last: Option[Node], labels: VectorStats): Unit =
    for (node <- last; (min, max) <- rangeOf(last)) {
      val margin = labels.maxDeviation / 8 + 1e-6 * labels.maxMagnitude
      def bound = if (labels.max > max + margin) s"above $max" else s"below $min"
      require(
        !(labels.min < min - margin || labels.max > max + margin),
        f"The labels run from ${labels.min}%.4g to ${labels.max}%.4g, but the network ends in " +
          s"${node.operator.kind}, which gives nothing $bound. End it with a Linear, or bring " +
          s"the labels into that range. $OptOutAdvice")
    }

  /**
   * Refuses labels far from 1 in size, when the last layers have no weights to absorb a scale. The
   * limit is loose for an unknown layer, because a user-defined one may well produce large values.
   */
  def checkUnscaled(last: Option[Node], labels: VectorStats): Unit = {
    val isReluLike = rangeOf(last).exists(_._2.isInfinite)
    require(
      if (isReluLike) labels.maxMagnitude <= 4 && labels.maxMagnitude >= 1.0 / 32
      else labels.maxMagnitude < 100,
      f"The labels are about ${labels.maxMagnitude}%.4g in size, but the network's last layers " +
        "have no weights that could scale its outputs to that. End it with a Linear that is not " +
        s"frozen, or scale the labels. $OptOutAdvice")
  }

  /**
   * Refuses labels far from 0, when the last `Linear` has no bias to absorb their mean. A network
   * that is only one such `Linear` is allowed, since it is meant to be a line through 0.
   *
   * The bias is not looked for here: had there been one, the mean would have been folded into it.
   */
  def checkUnshifted(last: Option[Node], labels: VectorStats): Unit = {
    val endsInLinearAfterLayer = last.exists { node =>
      node.operator.kind == "Linear" && node.sources.head.isInstanceOf[Wire.FromNode]
    }
    for (label <- labels.values if endsInLinearAfterLayer && label.varies && !labels.isWide) {
      require(
        label.mean.abs <= 2 * label.deviation,
        f"The labels are about ${label.mean}%.4g and vary by only ${label.deviation}%.4g, but the " +
          "network's last Linear has no bias to hold their mean. Give it a bias, or subtract the " +
          s"mean from the labels. $OptOutAdvice")
    }
  }

  private def rangeOf(last: Option[Node]): Option[(Double, Double)] =
    last.flatMap(node => Ranges.get(node.operator.kind))
}

package firesteel.train

import firesteel.nn.plan.{Node, Wire}

/** Refuses labels that a network's last layer cannot give, or that training would not get to. */
private[train] object LabelReach {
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

  private val Anyway: String = "To train it as it is, set standardization to false."

  def isBounded(last: Option[Node]): Boolean = rangeOf(last).nonEmpty

  /** Labels that are only a little outside, as by rounding, cost next to nothing. */
  def checkRange(last: Option[Node], labels: Spread): Unit =
    for (node <- last; (least, most) <- rangeOf(last)) {
      val margin = labels.widest / 8 + 1e-6 * labels.largest
      def bound = if (labels.most > most + margin) s"above $most" else s"below $least"
      require(
        !(labels.least < least - margin || labels.most > most + margin),
        f"The labels run from ${labels.least}%.4g to ${labels.most}%.4g, but the network ends in " +
          s"${node.operator.kind}, which gives nothing $bound. End it with a Linear, or bring " +
          s"the labels into that range. $Anyway")
    }

  /** For a fresh network that takes no scale. A user's layer may well give large values. */
  def checkUnscaled(last: Option[Node], labels: Spread): Unit = {
    val isCurve = rangeOf(last).exists(_._2.isInfinite)
    require(
      if (isCurve) labels.largest <= 4 && labels.largest >= 1.0 / 32 else labels.largest < 100,
      f"The labels are about ${labels.largest}%.4g in size, but the network's last layers have no " +
        "weights that could scale its outputs to that. End it with a Linear that is not frozen, " +
        s"or scale the labels. $Anyway")
  }

  /** For a fresh network that takes no shift. A lone `Linear` is a line through 0 by design. */
  def checkUnshifted(last: Option[Node], labels: Spread): Unit = {
    val lacksBias = last.exists { node =>
      node.operator.kind == "Linear" && node.sources.head.isInstanceOf[Wire.FromNode]
    }
    for (label <- labels.values if lacksBias && label.varies && !labels.isWide) {
      require(
        label.mean.abs <= 2 * label.deviation,
        f"The labels are about ${label.mean}%.4g and vary by only ${label.deviation}%.4g, but the " +
          "network's last Linear has no bias to hold their mean. Give it a bias, or subtract the " +
          s"mean from the labels. $Anyway")
    }
  }

  private def rangeOf(last: Option[Node]): Option[(Double, Double)] =
    last.flatMap(node => Ranges.get(node.operator.kind))
}

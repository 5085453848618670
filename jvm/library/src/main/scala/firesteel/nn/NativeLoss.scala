package firesteel.nn

import firesteel.nn.tensors.Kernel

/**
 * A built-in loss. A network computes it for a whole batch with a Rust kernel. Its `value` and
 * `gradient` compute the same in Scala, for the per-row losses of the param `errorCol` and for
 * custom losses that build on it.
 */
private[firesteel] abstract class NativeLoss(private[nn] val kernelKind: String) extends Loss {

  /** The name and the options by which the Rust library creates this loss. */
  private[nn] def kernel: Kernel = Kernel(kernelKind)

  /** Empty, or one weight for each output. */
  private[nn] def outputWeights: Seq[Double] = Nil

  /** What the sum of these rows' losses is divided by, to give their mean. */
  private[nn] def divisor(target: Tensor): Double = target.rows.toDouble
}

/** The mean over a row of a function of each error, `output - target`. */
private[nn] abstract class ErrorLoss(kind: String) extends NativeLoss(kind) {

  /** The loss of one element. */
  private[nn] def ofError(error: Double): Double

  /** The derivative of `ofError`. */
  private[nn] def slope(error: Double): Double

  final override def value(output: Array[Double], target: Array[Double]): Double = {
    var sum = 0.0
    for (i <- output.indices) sum += ofError(output(i) - target(i))
    sum / output.length
  }

  final override def gradient(output: Array[Double], target: Array[Double]): Array[Double] =
    Array.tabulate(output.length)(i => slope(output(i) - target(i)) / output.length)
}

/** A cross-entropy, which reads a flat row of logits. */
private[nn] abstract class LogitLoss(kind: String, smoothing: Double, weights: Seq[Double])
    extends NativeLoss(kind) {
  require(
    smoothing >= 0 && smoothing <= 1,
    s"labelSmoothing must be from 0 to 1, but got $smoothing.")
  require(
    weights.forall(weight => weight > 0 && !weight.isInfinite),
    s"The weights of $kernelKind must be finite and above 0, but got ${weights.mkString(", ")}.")

  private[nn] final override def kernel: Kernel = super.kernel.reals("labelSmoothing" -> smoothing)
  private[nn] final override def outputWeights: Seq[Double] = weights

  override def toString: String = kernelKind

  private[nn] final def weightOf(index: Int): Double = if (weights.isEmpty) 1.0 else weights(index)

  private[nn] final def checkLogits(output: Shape): Unit = {
    require(
      weights.isEmpty || weights.length == output.size,
      s"$kernelKind has ${weights.length} weights, but the network has ${output.size} outputs.")
    require(output.rank == 1, s"Cross-entropy needs flat logits, but got $output. Add Flatten.")
  }
}

/** Cross-entropy over the softmax of a row's logits. The target is a class index. */
private[nn] abstract class SoftmaxLoss(labelSmoothing: Double, classWeights: Seq[Double])
    extends LogitLoss("crossEntropy", labelSmoothing, classWeights) {

  final override def targetShape(output: Shape): Shape = {
    checkLogits(output)
    Shape(1)
  }

  final override def value(logits: Array[Double], target: Array[Double]): Double = {
    val logSum = logSumExp(logits)
    val masses = targetMasses(logits.length, target(0))
    logits.indices.map(k => masses(k) * (logSum - logits(k))).sum
  }

  final override def gradient(logits: Array[Double], target: Array[Double]): Array[Double] = {
    val logSum = logSumExp(logits)
    val masses = targetMasses(logits.length, target(0))
    val total = masses.sum
    Array.tabulate(logits.length)(k => total * math.exp(logits(k) - logSum) - masses(k))
  }

  // As in PyTorch, the mean divides by the summed weights of the rows' classes. A label that is not
  // a class counts as 1 here, and the kernel then refuses it.
  private[nn] final override def divisor(target: Tensor): Double =
    if (classWeights.isEmpty) super.divisor(target)
    else target.toDense.values.map(label => classWeights.lift(label.toInt).getOrElse(1.0)).sum

  /** The smoothed one-hot label, times the classes' weights. */
  private def targetMasses(classes: Int, label: Double): Array[Double] = {
    require(
      label.isValidInt && label >= 0 && label < classes,
      s"The target must be a class index from 0 to ${classes - 1}, but got $label.")
    Array.tabulate(classes) { k =>
      weightOf(k) * (labelSmoothing / classes + (if (k == label.toInt) 1 - labelSmoothing else 0.0))
    }
  }

  private def logSumExp(logits: Array[Double]): Double = {
    val largest = logits.reduce(_ max _)
    largest + math.log(logits.map(logit => math.exp(logit - largest)).sum)
  }
}

/** What `Loss.crossEntropy` returns. `weights` is empty, or has one for each class. */
private[nn] final case class WeightedCrossEntropy(smoothing: Double, weights: Seq[Double])
    extends SoftmaxLoss(smoothing, weights)

/**
 * What `Loss.binaryCrossEntropy` returns, which is PyTorch's `BCEWithLogitsLoss` with label
 * smoothing. `weights` is its `pos_weight`.
 */
private[nn] final case class BinaryCrossEntropy(smoothing: Double, weights: Seq[Double])
    extends LogitLoss("binaryCrossEntropy", smoothing, weights) {

  override def targetShape(output: Shape): Shape = {
    checkLogits(output)
    output
  }

  override def value(logits: Array[Double], target: Array[Double]): Double =
    logits.indices.map { k =>
      val t = smoothed(target(k))
      weightOf(k) * t * softplus(-logits(k)) + (1 - t) * softplus(logits(k))
    }.sum / logits.length

  override def gradient(logits: Array[Double], target: Array[Double]): Array[Double] =
    Array.tabulate(logits.length) { k =>
      val t = smoothed(target(k))
      ((1 - t) * sigmoid(logits(k)) - weightOf(k) * t * sigmoid(-logits(k))) / logits.length
    }

  private def smoothed(target: Double): Double = target * (1 - smoothing) + smoothing / 2

  /** `log(1 + exp(z))`, in a form that cannot overflow. */
  private def softplus(z: Double): Double = z.max(0) + math.log1p(math.exp(-z.abs))
  private def sigmoid(z: Double): Double = 1 / (1 + math.exp(-z))
}

/**
 * An internal loss that adds options to the kernel of a built-in one. It has no Scala
 * implementation, so `value` and `gradient` throw.
 */
private[nn] abstract class WrappingLoss(builtIn: Loss)
    extends NativeLoss(builtIn.asInstanceOf[NativeLoss].kernelKind) {
  private def wrapped: NativeLoss = builtIn.asInstanceOf[NativeLoss]

  private[nn] override def kernel: Kernel = wrapped.kernel
  private[nn] final override def outputWeights: Seq[Double] = wrapped.outputWeights

  final override def value(output: Array[Double], target: Array[Double]): Double = kernelOnly()
  final override def gradient(output: Array[Double], target: Array[Double]): Array[Double] =
    kernelOnly()

  private def kernelOnly(): Nothing =
    throw new UnsupportedOperationException(s"$this is computed only by a running network.")
}

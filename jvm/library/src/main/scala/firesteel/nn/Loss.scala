package firesteel.nn

import firesteel.nn.tensors.Kernel

/** What training lowers. A batch's loss is the sum of its rows' losses, each times its weight. */
sealed abstract class Loss private[nn] (private[nn] val kind: String) extends Serializable {

  /** The shape of the target for an output row. */
  private[firesteel] def targetShape(output: Shape): Shape = output

  private[nn] def kernel: Kernel = Kernel(kind)

  /** None, or one for each output. */
  private[nn] def outputWeights: Seq[Double] = Nil

  /** What the sum of these rows' losses is divided by, to make their mean. */
  private[nn] def divisor(target: Tensor): Double = target.rows.toDouble
}

object Loss {

  /** Softmax cross-entropy of flat logits. A row's target is its class index, of shape `[1]`. */
  case object CrossEntropy extends Loss("crossEntropy") {
    private[firesteel] override def targetShape(output: Shape): Shape = {
      require(output.rank == 1, s"Cross-entropy needs flat logits, but got $output. Add Flatten.")
      Shape(1)
    }
  }

  /** The mean of `(output - target)²` over a row. */
  case object SquaredError extends Loss("squaredError")

  /** The mean of `|output - target|` over a row. */
  case object AbsoluteError extends Loss("absoluteError")

  /**
   * The mean over a row of `e² / 2` for an error up to `delta`, and `delta (|e| - delta / 2)`
   * beyond.
   */
  final case class Huber(delta: Double = 1.0) extends Loss("huber") {
    require(delta > 0, s"Huber needs delta above 0, but got $delta.")

    private[nn] override def kernel: Kernel = Kernel(kind).reals("delta" -> delta)
  }

  /**
   * [[CrossEntropy]] with PyTorch's `label_smoothing` and `weight`. As there, a batch's mean is
   * over the weights of its rows' classes.
   */
  def crossEntropy(labelSmoothing: Double = 0.0, classWeights: Seq[Double] = Nil): Loss =
    OnLogits(CrossEntropy.kind, labelSmoothing, classWeights.toVector)

  /**
   * The mean over a row's logits of their binary cross-entropy, for targets from 0 to 1.
   *
   * @param labelSmoothing moves each target this share of the way to one half
   * @param positiveWeights none, or for each output how much more a 1 counts than a 0
   */
  def binaryCrossEntropy(labelSmoothing: Double = 0.0, positiveWeights: Seq[Double] = Nil): Loss =
    OnLogits("binaryCrossEntropy", labelSmoothing, positiveWeights.toVector)

  /**
   * The mean over a row's outputs of `point`'s term for each target, and then of the pinball loss
   * for each target at each of the `levels`.
   *
   * @param separateTargets whether the targets come twice: for `point`, and then for the quantiles
   */
  private[firesteel] final case class WithQuantiles(
      point: Loss,
      levels: Seq[Double],
      separateTargets: Boolean)
      extends Loss(point.kind) {
    private[firesteel] override def targetShape(output: Shape): Shape =
      Shape(output.size / (1 + levels.length) * (if (separateTargets) 2 else 1))

    private[nn] override def kernel: Kernel = {
      val each = levels.zipWithIndex.map { case (level, at) => s"quantile$at" -> level }
      point.kernel.sizes("quantiles" -> levels.length).reals(each: _*)
        .flags("separateTargets" -> separateTargets)
    }
  }

  /**
   * The mean of `own` over some members, whose outputs lie end to end. A target ends in a number
   * that says which. Before that it has `ignored` values, which are for the metric.
   */
  private[firesteel] final case class OfMembers(own: Loss, members: Int, ignored: Int)
      extends Loss(own.kind) {
    def every: Double = 0.0
    def allBut(member: Int): Double = member + 1.0
    def only(member: Int): Double = -allBut(member)

    /** The loss of the members' mean output. */
    def together: Double = only(members)

    /** The members that a target's last number names. */
    def chosenBy(choice: Double): Seq[Int] = (0 until members).filter { member =>
      if (choice < 0) choice == only(member) || choice == together else choice != allBut(member)
    }

    private[firesteel] override def targetShape(output: Shape): Shape =
      Shape(own.targetShape(Shape(output.size / members)).size + ignored + 1)

    private[nn] override def kernel: Kernel =
      own.kernel.sizes("members" -> members, "ignoredTargets" -> ignored)
    private[nn] override def outputWeights: Seq[Double] = own.outputWeights
  }

  private final case class OnLogits(name: String, smoothing: Double, weights: Seq[Double])
      extends Loss(name) {
    require(
      smoothing >= 0 && smoothing <= 1,
      s"labelSmoothing must be from 0 to 1, but got $smoothing.")
    require(
      weights.forall(weight => weight > 0 && !weight.isInfinite),
      s"The weights of $name must be finite and above 0, but got ${weights.mkString(", ")}.")

    private def takesIndices: Boolean = name == CrossEntropy.kind

    private[firesteel] override def targetShape(output: Shape): Shape = {
      require(
        weights.isEmpty || weights.length == output.size,
        s"$name has ${weights.length} weights, but the network has ${output.size} outputs.")
      require(output.rank == 1, s"Cross-entropy needs flat logits, but got $output. Add Flatten.")
      if (takesIndices) Shape(1) else output
    }

    private[nn] override def kernel: Kernel = Kernel(kind).reals("labelSmoothing" -> smoothing)
    private[nn] override def outputWeights: Seq[Double] = weights

    // The kernel refuses an index that is no class.
    private[nn] override def divisor(target: Tensor): Double =
      if (weights.isEmpty || !takesIndices) super.divisor(target)
      else target.toDense.values.map(label => weights.lift(label.toInt).getOrElse(1.0)).sum

    override def toString: String = name
  }
}

package firesteel.nn

import firesteel.nn.tensors.Kernel

/**
 * The function that training minimises. It is defined for one row: Firesteel multiplies each row's
 * loss by the row's weight, and sums over the batch.
 *
 * To write a loss, extend this trait with a top-level case class. One instance may be called from
 * several threads at once, so it must keep no mutable state.
 */
trait Loss extends Serializable {

  /**
   * The shape of one row's target, given the shape of its output. Throw `IllegalArgumentException`
   * for an output that the loss cannot take.
   */
  def targetShape(output: Shape): Shape = output

  /** The loss of one row. Both arrays are in row-major order. */
  def value(output: Array[Double], target: Array[Double]): Double

  /** The derivative of `value` with respect to each element of `output`. */
  def gradient(output: Array[Double], target: Array[Double]): Array[Double]
}

/** The built-in losses. */
object Loss {

  /** Softmax cross-entropy of flat logits. A row's target is its class index, of shape `[1]`. */
  case object CrossEntropy extends SoftmaxLoss(labelSmoothing = 0, classWeights = Nil) {
    override def toString: String = "CrossEntropy"
  }

  /** The mean of `(output - target)²` over a row. */
  case object SquaredError extends ErrorLoss("squaredError") {
    private[nn] override def ofError(error: Double): Double = error * error
    private[nn] override def slope(error: Double): Double = 2 * error
  }

  /** The mean of `|output - target|` over a row. */
  case object AbsoluteError extends ErrorLoss("absoluteError") {
    private[nn] override def ofError(error: Double): Double = error.abs
    private[nn] override def slope(error: Double): Double = math.signum(error)
  }

  /**
   * The mean over a row of `e² / 2` for an error `e` up to `delta`, and of
   * `delta (|e| - delta / 2)` for a larger one.
   */
  final case class Huber(delta: Double = 1.0) extends ErrorLoss("huber") {
    require(delta > 0, s"Huber needs delta above 0, but got $delta.")

    private[nn] override def ofError(error: Double): Double =
      if (error.abs <= delta) error * error / 2 else delta * (error.abs - delta / 2)
    private[nn] override def slope(error: Double): Double = error.max(-delta).min(delta)
    private[nn] override def kernel: Kernel = super.kernel.reals("delta" -> delta)
  }

  /**
   * [[CrossEntropy]] with PyTorch's `label_smoothing` and `weight`. As in PyTorch, the mean over a
   * batch divides by the summed weights of its rows' classes.
   */
  def crossEntropy(labelSmoothing: Double = 0.0, classWeights: Seq[Double] = Nil): Loss =
    WeightedCrossEntropy(labelSmoothing, classWeights.toVector)

  /**
   * The mean over a row's logits of their binary cross-entropy, for targets from 0 to 1.
   *
   * @param labelSmoothing moves each target this fraction of the way to one half
   * @param positiveWeights empty, or for each output how much more a 1 counts than a 0
   */
  def binaryCrossEntropy(labelSmoothing: Double = 0.0, positiveWeights: Seq[Double] = Nil): Loss =
    BinaryCrossEntropy(labelSmoothing, positiveWeights.toVector)

  /**
   * The loss of a tabular regressor that also predicts quantiles. A row's outputs are a point
   * estimate for each target, and then each target's quantile at each of the `levels`. The loss is
   * the mean of `point` on the former and of the pinball loss on the latter.
   *
   * @param separateTargets whether the targets come twice: for `point`, and then for the quantiles
   */
  private[firesteel] final case class WithQuantiles(
      point: Loss,
      levels: Seq[Double],
      separateTargets: Boolean)
      extends WrappingLoss(point) {
    override def targetShape(output: Shape): Shape =
      Shape(output.size / (1 + levels.length) * (if (separateTargets) 2 else 1))

    private[nn] override def kernel: Kernel = {
      val quantiles = levels.zipWithIndex.map { case (level, index) => s"quantile$index" -> level }
      super.kernel.sizes("quantiles" -> levels.length).reals(quantiles: _*)
        .flags("separateTargets" -> separateTargets)
    }
  }

  /**
   * The mean of `memberLoss` over some members of an ensemble, whose outputs lie end to end. The
   * last number of a row's target selects those members: it is one of `every`, `allBut`, `only` and
   * `together`. This lets each member of a tabular ensemble train on its own folds. The `ignored`
   * values before that number are read only by the validation metric.
   */
  private[firesteel] final case class OfMembers(memberLoss: Loss, members: Int, ignored: Int)
      extends WrappingLoss(memberLoss) {
    def every: Double = 0.0
    def allBut(member: Int): Double = member + 1.0
    def only(member: Int): Double = -allBut(member)

    /** Selects the loss of the members' mean output. */
    def together: Double = only(members)

    /** The members that a target's last number selects. */
    def chosenBy(choice: Double): Seq[Int] = (0 until members).filter { member =>
      if (choice < 0) choice == only(member) || choice == together else choice != allBut(member)
    }

    override def targetShape(output: Shape): Shape =
      Shape(memberLoss.targetShape(Shape(output.size / members)).size + ignored + 1)

    private[nn] override def kernel: Kernel =
      super.kernel.sizes("members" -> members, "ignoredTargets" -> ignored)
  }
}

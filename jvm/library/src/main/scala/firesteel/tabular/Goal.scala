package firesteel.tabular

import java.util.Arrays

import org.apache.spark.ml.linalg.Vector

import firesteel.nn.{Loss, Shape}
import firesteel.objective.Classification

/** What one member of the ensemble gives for a row, and how that is judged against its target. */
private[firesteel] sealed abstract class Goal extends Serializable {
  def target: Target
  def loss: Loss

  /** The outputs that suit a row of which nothing is known. */
  def prior: IndexedSeq[Double]

  final def outputs: Int = prior.length

  /** How many rows say as much about the label as one row of even classes does. */
  def dilution: Double = 1

  def metricName: String
  def metricPart(output: Array[Double], label: Array[Double]): Double
  def metric(mean: Double): Double

  /** A row's log loss or squared error, by which columns are ranked. */
  def error(output: Array[Double], label: Vector): Double
}

private[firesteel] final class ClassGoal(val target: ClassTarget, classWeights: Seq[Double])
    extends Goal {
  val hasSeveralLabels: Boolean = target.isInstanceOf[Flags]
  private val hasSoftmax: Boolean = !hasSeveralLabels && target.shares.length > 2

  override val prior: IndexedSeq[Double] = {
    val shares = target.shares.map(_.max(ClassGoal.LeastShare).min(1 - ClassGoal.LeastShare))
    if (hasSoftmax) shares.map(math.log)
    else shares.drop(if (hasSeveralLabels) 0 else 1).map(share => math.log(share / (1 - share)))
  }

  val classification: Classification =
    if (hasSeveralLabels) Classification.ofLabels(Shape(outputs), classWeights)
    else {
      val name = if (hasSoftmax) Classification.CrossEntropy else Classification.BinaryCrossEntropy
      Classification(name, Shape(outputs), smoothing = 0, classWeights)
    }

  override def loss: Loss = classification.loss

  override def dilution: Double = {
    val variances = target.shares.map(share => share * (1 - share))
    val even = if (hasSeveralLabels) variances.length / 4.0 else 1 - 1.0 / variances.length
    (even / variances.sum).max(1)
  }

  override def metricName: String = classification.metricName
  override def metric(mean: Double): Double = mean

  override def metricPart(output: Array[Double], label: Array[Double]): Double =
    classification.shareRight(output, label, 0)

  override def error(output: Array[Double], label: Vector): Double = {
    val shares = classification.probabilities(output)
    def surprise(share: Double): Double = -math.log(share.max(ClassGoal.LeastShare))
    if (!hasSeveralLabels) surprise(shares(label(0).toInt))
    else shares.indices.map(at => surprise((1 - label(at) - shares(at)).abs)).sum / outputs
  }
}

private object ClassGoal {
  private val LeastShare: Double = 1e-12
}

/** A member gives each target's standard score, and then each one's quantiles. */
private[firesteel] final class NumberGoal(val target: Quantities, point: Loss)
    extends Goal {
  val targets: Int = target.each.length
  val quantilesEach: Int = target.levels.length

  override val prior: IndexedSeq[Double] = Vector.fill(targets * (1 + quantilesEach))(0.0)

  override def loss: Loss =
    if (quantilesEach == 0) point else Loss.WithQuantiles(point, target.levels)

  def prediction(output: Array[Double]): Array[Double] =
    Array.tabulate(targets)(at => target.each(at).restored(output(at)))

  /** Sorting mends quantiles that cross, and never makes their loss worse. */
  def quantiles(output: Array[Double]): Array[Double] = {
    val all = Array.tabulate(targets * quantilesEach) { at =>
      target.each(at / quantilesEach).restored(output(targets + at))
    }
    for (at <- 0 until targets) Arrays.sort(all, at * quantilesEach, (at + 1) * quantilesEach)
    all
  }

  override def metricName: String = "RMSE"
  override def metric(mean: Double): Double = math.sqrt(mean)

  override def metricPart(output: Array[Double], label: Array[Double]): Double = {
    var sum = 0.0
    for (at <- 0 until targets) {
      val own = target.each(at)
      val error = own.restored(output(at)) - (own.mean + own.deviation * label(at))
      sum += error * error
    }
    sum / targets
  }

  override def error(output: Array[Double], label: Vector): Double =
    metricPart(output, label.toArray)
}

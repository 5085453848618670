package firesteel.train.fullbatch

import breeze.linalg.{DenseVector, axpy}
import breeze.optimize.DiffFunction

import firesteel.data.LabelledBlock
import firesteel.nn.tensors.Values
import firesteel.task.{BroadcastRef, CoreGrant}
import firesteel.train._

/** The loss over all rows and its gradient, at the cost of one Spark job. */
private[firesteel] final class FullGradient(fit: Fit, averaging: Averaging, regParam: Double)
    extends DiffFunction[DenseVector[Double]] {

  override def calculate(point: DenseVector[Double]): (Double, DenseVector[Double]) = {
    val data = fit.data
    val precision = fit.problem.spec.precision
    val weights = BroadcastRef(data.blocks.context, Values(point.data, precision))
    val job = fit.cores.share(data.partitions.count(_.rows > 0)) { cores =>
      val task = new PartitionGradient(
        fit.problem,
        weights,
        fit.state,
        averaging,
        data.partitions,
        data.meanWeights,
        cores)
      data.blocks.mapPartitionsWithIndex(task)
    }
    val sizes = ResultSizes(job.getNumPartitions, 8L * point.length)
    val sum =
      try fit.progress.pass(data.rows)(OrderedMerge(job, sizes, handsOver = true)(_.add(_)))
      finally weights.destroy()

    var loss = sum.loss / sum.weight
    val gradient = DenseVector(sum.gradient.toDoubles) /= sum.weight
    if (regParam > 0) {
      loss += regParam / 2 * point.dot(point)
      axpy(regParam, point, gradient)
    }
    (loss, gradient)
  }
}

/** Some rows' weights, and the weighted sums of their losses and gradients, in double. */
private[fullbatch] final class Partial(var weight: Double, var loss: Double, val gradient: Values)
    extends Serializable {
  def add(other: Partial): Partial = {
    weight += other.weight
    loss += other.loss
    DenseVector(gradient.toDoubles) += DenseVector(other.gradient.toDoubles)
    this
  }
}

/** The task of one evaluation: a pure function of its blocks and the broadcast weights. */
private final class PartitionGradient(
    problem: Problem,
    weights: BroadcastRef[Values],
    state: Array[Double],
    averaging: Averaging,
    partitions: Array[PartitionDigest],
    mean: MeanWeights,
    cores: CoreGrant)
    extends ((Int, Iterator[LabelledBlock]) => Iterator[Partial])
    with Serializable {

  override def apply(partition: Int, blocks: Iterator[LabelledBlock]): Iterator[Partial] = {
    val digest = partitions(partition)
    val checked = digest.unchanged(partition, blocks)
    if (checked.hasNext) Iterator(sum(checked, digest.rows)) else Iterator.empty
  }

  private def sum(blocks: Iterator[LabelledBlock], rows: Long): Partial = {
    val task = problem.start(cores)
    val trainee = problem.load(task.trainee, weights.value, state)
    var position = 0L
    var weight = 0.0
    var loss = 0.0
    var unbankedRows = 0L
    var unbankedValues = 0L
    for (block <- blocks) {
      task.proceed()
      val rowWeights = block.weightsTimes(1 / mean.inLoss)
      var row = 0
      while (row < rowWeights.length) {
        rowWeights(row) *= averaging.weight(position + row, rows)
        weight += rowWeights(row) * problem.objective.classWeight(block, row)
        row += 1
      }
      loss += problem.objective.learn(task.network, block, rowWeights)
      position += block.rows
      unbankedRows += block.rows
      unbankedValues += block.inputs.map(_.start(block.rows).toLong).sum
      // Banking costs as much as a dense row, which is many sparse ones.
      val sparse = unbankedValues < block.inputs.map(_.shape.size.toLong).sum
      val due = PartitionGradient.RowsToBank * (if (sparse) 16 else 1)
      if (unbankedRows >= due || position == rows) {
        trainee.bankGradient()
        unbankedRows = 0
        unbankedValues = 0
      }
    }
    new Partial(weight, loss, trainee.bankedGradient)
  }
}

private object PartitionGradient {

  /** The rows whose gradients are summed in the network's precision, before double takes over. */
  private val RowsToBank: Int = 3840
}

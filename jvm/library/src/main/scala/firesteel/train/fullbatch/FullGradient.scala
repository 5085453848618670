package firesteel.train.fullbatch

import breeze.linalg.DenseVector
import breeze.optimize.DiffFunction

import firesteel.data.LabelledBlock
import firesteel.nn.tensors.Values
import firesteel.task.{BroadcastRef, CoreGrant}
import firesteel.train._

/**
 * The objective of the full-batch solvers: the loss over all rows, and its gradient. Each
 * evaluation is one Spark job, whose tasks run the network on cached blocks of rows.
 */
private[firesteel] final class FullGradient(
    fit: FitContext,
    averaging: LossAveraging,
    regParam: Double)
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
      try fit.progress.pass(data.rows)(OrderedTreeReduce(job, sizes, byReference = true)(_.add(_)))
      finally weights.destroy()

    var loss = sum.loss / sum.weight
    val gradient = DenseVector(sum.gradient.toDoubles) /= sum.weight
    if (regParam > 0) {
      loss += regParam / 2 * VectorLoops.dot(point.data, point.data)
      VectorLoops.addTo(gradient.data, regParam, point.data)
    }
    (loss, gradient)
  }
}

/**
 * The total weight of some rows, and the weighted sums of their losses and gradients, in double
 * precision.
 */
private[fullbatch] final class PartialGradient(
    var weight: Double,
    var loss: Double,
    val gradient: Values)
    extends Serializable {
  def add(other: PartialGradient): PartialGradient = {
    weight += other.weight
    loss += other.loss
    VectorLoops.addTo(gradient.toDoubles, 1, other.gradient.toDoubles)
    this
  }
}

/**
 * The task that sums one partition's losses and gradients. Its result depends only on its blocks
 * and the broadcast weights, so Spark can safely retry it.
 */
private final class PartitionGradient(
    problem: TrainingProblem,
    weights: BroadcastRef[Values],
    state: Array[Double],
    averaging: LossAveraging,
    partitions: Array[PartitionDigest],
    mean: MeanWeights,
    cores: CoreGrant)
    extends ((Int, Iterator[LabelledBlock]) => Iterator[PartialGradient])
    with Serializable {

  override def apply(partition: Int, blocks: Iterator[LabelledBlock]): Iterator[PartialGradient] = {
    val digest = partitions(partition)
    val checked = digest.unchanged(partition, blocks)
    if (checked.hasNext) Iterator(sum(checked, digest.rows)) else Iterator.empty
  }

  private def sum(blocks: Iterator[LabelledBlock], rows: Long): PartialGradient = {
    val task = problem.start(cores)
    val trainable = problem.load(task.trainable, weights.value, state)
    var position = 0L
    var weight = 0.0
    var loss = 0.0
    var rowsSinceFlush = 0L
    var valuesSinceFlush = 0L
    for (block <- blocks) {
      task.beforeBlock()
      val rowWeights = block.weightsTimes(1 / mean.inLoss)
      var row = 0
      while (row < rowWeights.length) {
        rowWeights(row) *= averaging.weight(position + row, rows)
        weight += rowWeights(row) * problem.objective.classWeight(block, row)
        row += 1
      }
      loss += problem.objective.learn(task.network, block, rowWeights)
      position += block.rows
      rowsSinceFlush += block.rows
      valuesSinceFlush += block.inputs.map(_.start(block.rows).toLong).sum
      // The gradient is flushed into a double-precision total now and then, to limit rounding
      // error. A flush costs as much as one dense row, so sparse rows are flushed less often.
      val sparse = valuesSinceFlush < block.inputs.map(_.shape.size.toLong).sum
      val due = PartitionGradient.RowsPerFlush * (if (sparse) 16 else 1)
      if (rowsSinceFlush >= due || position == rows) {
        trainable.accumulateGradient()
        rowsSinceFlush = 0
        valuesSinceFlush = 0
      }
    }
    new PartialGradient(weight, loss, trainable.accumulatedGradient)
  }
}

private object PartitionGradient {

  /** The rows whose gradients are summed in the network's precision between two flushes. */
  private val RowsPerFlush: Int = 3840
}

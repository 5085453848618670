package firesteel.train.fullbatch

import firesteel.data.LabelledBlock
import firesteel.nn.Precision
import firesteel.nn.tensors.{ValueStore, Values}
import firesteel.task.CoreGrant
import firesteel.train._
import firesteel.train.transfer.{Deferred, ReduceScatter, Scratch, Shipment}

/** A point, which is a vector of weights, with the loss and its gradient there. */
private[fullbatch] final class Evaluated(
    val point: ValueStore,
    val loss: Double,
    val gradient: ValueStore) {
  lazy val gradientNorm: Double = VectorLoops.norm(gradient)

  def free(scratch: Scratch): Unit = Seq(point, gradient).foreach(scratch.free)
}

/**
 * The objective of the full-batch solvers: the loss over all rows, and its gradient. Each
 * evaluation is one pass, whose tasks run the network on cached blocks of rows.
 */
private[firesteel] final class FullGradient(
    fit: FitContext,
    averaging: LossAveraging,
    regParam: Double) {
  private val data = fit.data

  /** The gradient is a new vector of the fit's scratch space, which the caller frees. */
  private[fullbatch] def at(point: ValueStore): Evaluated = {
    val gradient = fit.scratch.zeros(point.length, Precision.Double)
    @volatile var meanLoss = 0.0
    Shipment.during(fit.context, Vector(Vector(point.as(fit.problem.spec.precision)))) { weights =>
      val job = fit.cores.share(data.partitions.count(_.rows > 0)) { cores =>
        val task = new PartitionGradient(
          fit.problem,
          weights,
          fit.state,
          averaging,
          data.partitions,
          data.meanWeights,
          cores)
        fit.problem.neededBy(weights.neededBy(data.blocks.mapPartitionsWithIndex(task)))
      }
      fit.progress.pass(data.rows) {
        fit.reduction(job, gradient.bytes, gradient.bytes)(PartialGradient.sum) { sum =>
          gradient.write(sum.at, sum.meanGradient)
          meanLoss = sum.loss / sum.weight
        }
      }
    }
    if (regParam == 0) new Evaluated(point, meanLoss, gradient)
    else {
      VectorLoops.update(gradient, regParam, point, scale = 1)
      new Evaluated(point, meanLoss + regParam / 2 * VectorLoops.dot(point, point), gradient)
    }
  }
}

/**
 * The total weight of some rows, and the weighted sums of their losses and of one slice of their
 * gradients, in double precision.
 *
 * @param at where the slice starts
 */
private[fullbatch] final case class PartialGradient(
    weight: Double,
    loss: Double,
    at: Int,
    gradient: Values) {

  /** Divides the gradient by the weight, in place. */
  def meanGradient: Values = {
    val sums = gradient.toDoubles
    for (index <- sums.indices) sums(index) /= weight
    gradient
  }
}

private object PartialGradient {

  /** Adds the others to the first, in place. */
  val sum: Seq[PartialGradient] => PartialGradient = _.reduceLeft { (total, next) =>
    VectorLoops.update(total.gradient, 1, next.gradient, scale = 1)
    total.copy(weight = total.weight + next.weight, loss = total.loss + next.loss)
  }
}

/**
 * The task that sums one partition's losses and gradients. Its result depends only on its blocks
 * and the weights that were sent, so Spark can safely retry it.
 */
private final class PartitionGradient(
    problem: TrainingProblem,
    weights: Shipment,
    state: Array[Double],
    averaging: LossAveraging,
    partitions: Array[PartitionDigest],
    mean: MeanWeights,
    cores: CoreGrant)
    extends ((Int, Iterator[LabelledBlock]) => Iterator[Deferred[PartialGradient]])
    with Serializable {

  override def apply(
      partition: Int,
      blocks: Iterator[LabelledBlock]): Iterator[Deferred[PartialGradient]] = {
    val digest = partitions(partition)
    val checked = digest.unchanged(partition, blocks)
    if (checked.hasNext) sum(checked, digest.rows) else Iterator.empty
  }

  private def sum(
      blocks: Iterator[LabelledBlock],
      rows: Long): Iterator[Deferred[PartialGradient]] = {
    val task = problem.start(cores)
    val trainable = problem.begin(task.trainable, state)
    trainable.weights.write(0, weights.part(0).head)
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
    val total = trainable.accumulatedGradient
    ReduceScatter.slices(total.length, itemBytes = 8, partitions.length) { (at, count) =>
      PartialGradient(weight, loss, at, total.read(at, count))
    }
  }
}

private object PartitionGradient {

  /** The rows whose gradients are summed in the network's precision between two flushes. */
  private val RowsPerFlush: Int = 3840
}

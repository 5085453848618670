package firesteel.train

import scala.collection.mutable

import firesteel.data.LabelledBlock
import firesteel.nn.plan.TableRows
import firesteel.nn.tensors.Values
import firesteel.task.{CoreGrant, KryoSafe, KryoSafeBroadcast}

/**
 * A mean loss, without the L2 penalty, and the validation metric. While tasks are still adding up
 * their rows, both fields hold sums.
 */
private[firesteel] final case class LossAndMetric(loss: Double, metric: Double) {
  def add(other: LossAndMetric): LossAndMetric =
    LossAndMetric(loss + other.loss, metric + other.metric)
}

/** Computes the loss and the metric of a fit's current weights on cached rows, in one Spark job. */
private[firesteel] final class Evaluation(fit: FitContext, data: TrainingData) {
  private val context = data.blocks.context
  private val spec = fit.problem.spec

  private lazy val lookedUpIds: EmbeddingLookups.Ids = data.lookedUpIds(spec)

  def apply(weights: Values, state: Array[Double]): LossAndMetric = {
    val rows = spec.plan.trainedTables.zip(lookedUpIds).map { case (table, ids) =>
      TableRows.gather(fit.tables(table.index), table.width, ids)
    }
    val broadcast =
      KryoSafeBroadcast.from(context, Evaluation.Weights(weights.in(spec.precision), state, rows))
    val digests = data.partitions
    // Partitions are coalesced because each task has to start a network. The sums are still kept by
    // original partition, so the grouping does not change the result.
    val blocks = data.blocks
      .mapPartitionsWithIndex((index, partitionBlocks) =>
        digests(index).unchanged(index, partitionBlocks).map(index -> _))
      .coalesce(context.defaultParallelism)
    val job = fit.cores.share(blocks.getNumPartitions) { cores =>
      blocks.mapPartitions(new Evaluation.Task(fit.problem, broadcast, data.meanWeights, cores))
    }
    val byPartition =
      try KryoSafe.collect(job)
      finally broadcast.destroy()
    val sums = byPartition.sortBy(_._1).map(_._2).reduceLeft(_.add(_))
    val count = data.rows.toDouble
    LossAndMetric(sums.loss / count, fit.problem.objective.metric(sums.metric / count))
  }
}

private object Evaluation {

  /**
   * What is broadcast: the trained weights outside embedding tables, the layers' state, and the
   * rows of each trained table that the data looks up.
   */
  private final case class Weights(dense: Values, state: Array[Double], rows: Seq[TableRows])

  /** Takes blocks paired with their partition's index, and returns the sums of each partition. */
  private final class Task(
      problem: TrainingProblem,
      weights: KryoSafeBroadcast[Weights],
      mean: MeanWeights,
      cores: CoreGrant)
      extends (Iterator[(Int, LabelledBlock)] => Iterator[(Int, LossAndMetric)])
      with Serializable {

    override def apply(blocks: Iterator[(Int, LabelledBlock)]): Iterator[(Int, LossAndMetric)] =
      if (blocks.hasNext) score(blocks) else Iterator.empty

    private def score(blocks: Iterator[(Int, LabelledBlock)]): Iterator[(Int, LossAndMetric)] = {
      val task = problem.start(cores)
      val network = task.network
      val trainable = problem.load(task.trainable, weights.value.dense, weights.value.state)
      for ((table, rows) <- problem.spec.plan.trainedTables.zip(weights.value.rows)) {
        trainable.holdRows(table, rows)
      }
      val objective = problem.objective
      val sums = mutable.Map.empty[Int, LossAndMetric].withDefaultValue(LossAndMetric(0, 0))
      for ((partition, block) <- blocks) {
        task.beforeBlock()
        val (loss, metric) = objective.validate(
          network,
          block,
          block.weightsTimes(1 / mean.inLoss),
          block.weightsTimes(1 / mean.inMetric))
        sums(partition) = sums(partition).add(LossAndMetric(loss, metric))
      }
      sums.iterator
    }
  }
}

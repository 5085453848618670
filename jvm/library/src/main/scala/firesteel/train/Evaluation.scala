package firesteel.train

import scala.collection.mutable

import firesteel.data.LabelledBlock
import firesteel.nn.tensors.ValueStore
import firesteel.task.{CoreGrant, KryoSafe}
import firesteel.train.transfer.Shipment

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

  def apply(weights: ValueStore, state: Array[Double]): LossAndMetric = {
    val rows = spec.plan.trainedTables.zip(lookedUpIds).map { case (table, ids) =>
      Vector(Shipment.ofIds(ids), ValueStore.rows(fit.tables(table.index), table.width, ids))
    }
    val digests = data.partitions
    // Partitions are coalesced because each task has to start a network. The sums are still kept by
    // original partition, so the grouping does not change the result.
    val blocks = data.blocks
      .mapPartitionsWithIndex((index, partitionBlocks) =>
        digests(index).unchanged(index, partitionBlocks).map(index -> _))
      .coalesce(context.defaultParallelism)
    val byPartition = Shipment.during(context, Vector(weights.as(spec.precision)) +: rows) { sent =>
      KryoSafe.collect(fit.cores.share(blocks.getNumPartitions) { cores =>
        val task = new Evaluation.Task(fit.problem, sent, state, data.meanWeights, cores)
        fit.problem.neededBy(sent.neededBy(blocks.mapPartitions(task)))
      })
    }
    val sums = byPartition.sortBy(_._1).map(_._2).reduceLeft(_.add(_))
    val count = data.rows.toDouble
    LossAndMetric(sums.loss / count, fit.problem.objective.metric(sums.metric / count))
  }
}

private object Evaluation {

  /**
   * Takes blocks paired with their partition's index, and returns the sums of each partition.
   *
   * @param sent has a part with the trained weights outside embedding tables, and then one for each
   *   trained table, with the ids and the weights of the rows that the data looks up
   */
  private final class Task(
      problem: TrainingProblem,
      sent: Shipment,
      state: Array[Double],
      mean: MeanWeights,
      cores: CoreGrant)
      extends (Iterator[(Int, LabelledBlock)] => Iterator[(Int, LossAndMetric)])
      with Serializable {

    override def apply(blocks: Iterator[(Int, LabelledBlock)]): Iterator[(Int, LossAndMetric)] =
      if (blocks.hasNext) score(blocks) else Iterator.empty

    private def score(blocks: Iterator[(Int, LabelledBlock)]): Iterator[(Int, LossAndMetric)] = {
      val task = problem.start(cores)
      val network = task.network
      val trainable = problem.begin(task.trainable, state)
      trainable.weights.write(0, sent.part(0).head)
      for ((table, at) <- problem.spec.plan.trainedTables.zipWithIndex) {
        val rows = sent.part(1 + at)
        trainable.holdRows(table, Shipment.idsIn(rows(0)), rows(1))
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

package firesteel.train

import scala.collection.mutable

import firesteel.data.LabelledBlock
import firesteel.nn.plan.TableRows
import firesteel.nn.tensors.Values
import firesteel.task.{CoreGrant, KryoSafe, Shipped}

/** A mean loss, without the L2 penalty, and the objective's metric; or sums on the way to them. */
private[firesteel] final case class Scores(loss: Double, metric: Double) {
  def add(other: Scores): Scores = Scores(loss + other.loss, metric + other.metric)
}

/** Scores a fit's weights on cached rows, in one job each time. */
private[firesteel] final class Evaluation(fit: Fit, data: TrainingData) {
  private val context = data.blocks.context
  private val spec = fit.problem.spec

  private lazy val rowsRead: RowsRead.Ids = data.rowsRead(spec)

  def apply(weights: Values, state: Array[Double]): Scores = {
    val rows = spec.plan.trainedTables.zip(rowsRead).map { case (table, ids) =>
      TableRows.gather(fit.tables(table.index), table.width, ids)
    }
    val shipped =
      Shipped.from(context, Evaluation.Weights(weights.in(spec.precision), state, rows))
    val digests = data.partitions
    // Few tasks, since each starts a network. Sums stay by partition, so grouping changes no bit.
    val blocks = data.blocks
      .mapPartitionsWithIndex((index, own) => digests(index).unchanged(index, own).map(index -> _))
      .coalesce(context.defaultParallelism)
    val job = fit.cores.share(blocks.getNumPartitions) { cores =>
      blocks.mapPartitions(new Evaluation.Task(fit.problem, shipped, data.meanWeights, cores))
    }
    val byPartition =
      try KryoSafe.collect(job)
      finally shipped.destroy()
    val sums = byPartition.sortBy(_._1).map(_._2).reduceLeft(_.add(_))
    val count = data.rows.toDouble
    Scores(sums.loss / count, fit.problem.objective.metric(sums.metric / count))
  }
}

private object Evaluation {
  private final case class Weights(dense: Values, state: Array[Double], rows: Seq[TableRows])

  /** Takes blocks after their partitions' numbers, and gives each partition's sums. */
  private final class Task(
      problem: Problem,
      weights: Shipped[Weights],
      mean: MeanWeights,
      cores: CoreGrant)
      extends (Iterator[(Int, LabelledBlock)] => Iterator[(Int, Scores)])
      with Serializable {

    override def apply(blocks: Iterator[(Int, LabelledBlock)]): Iterator[(Int, Scores)] =
      if (blocks.hasNext) score(blocks) else Iterator.empty

    private def score(blocks: Iterator[(Int, LabelledBlock)]): Iterator[(Int, Scores)] = {
      val task = problem.start(cores)
      val network = task.network
      val trainee = problem.load(task.trainee, weights.value.dense, weights.value.state)
      for ((table, rows) <- problem.spec.plan.trainedTables.zip(weights.value.rows)) {
        trainee.holdRows(table, rows)
      }
      val objective = problem.objective
      val sums = mutable.Map.empty[Int, Scores].withDefaultValue(Scores(0, 0))
      for ((partition, block) <- blocks) {
        task.proceed()
        val outputs = network.run(block.inputs, training = false).head
        val targets = block.targets(objective.targetShape)
        val loss =
          network.measure(objective.loss, outputs, targets, block.weightsTimes(1 / mean.inLoss))
        val metric =
          if (objective.metricFollowsLoss) loss
          else objective.metricSum(network, outputs, block, block.weightsTimes(1 / mean.inMetric))
        sums(partition) = sums(partition).add(Scores(loss, metric))
      }
      sums.iterator
    }
  }
}

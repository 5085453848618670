package firesteel.train.rounds

import firesteel.data.LabelledBlock
import firesteel.train.{TrainingProblem, EmbeddingLookups}

/** One worker's mini-batch. `step` counts from 0 across all epochs. */
private[firesteel] final class Batch(val step: Long, val block: LabelledBlock)

/**
 * One round of local SGD: consecutive optimizer steps of an epoch, after which the workers' weights
 * are averaged. It tells each worker which batches to train on.
 */
private[firesteel] final class Round(
    val problem: TrainingProblem,
    val assignment: BatchAssignment,
    val firstStep: Long,
    val steps: Int)
    extends Serializable {
  val epoch: Int = (firstStep / assignment.steps).toInt
  private val from: Int = (firstStep % assignment.steps).toInt
  private val stepsByBand: Seq[BandSteps] = assignment.stepsByBand(epoch, from, from + steps)

  def startsEpoch: Boolean = from == 0
  def endsEpoch: Boolean = from + steps == assignment.steps

  /** The bands of the [[BatchAssignment]] that this round reads, in order. */
  def bands: Seq[Int] = stepsByBand.map(_.band)

  /**
   * The worker's batches in this round, where `shards` are its shards of `bands`. A step in which
   * the worker has no row is left out.
   */
  def batches(worker: Int, shards: Iterator[Shard]): Iterator[Batch] = {
    val spec = problem.spec
    val turns = shards.zip(stepsByBand.iterator).flatMap { case (shard, bandSteps) =>
      bandSteps.turns.iterator.map { turn =>
        shard -> assignment.batch(worker, epoch, bandSteps.band, turn, shard.rows)
      }
    }
    turns.zipWithIndex.collect {
      case ((shard, picks), done) if picks.nonEmpty =>
        val block =
          shard.batch(picks, spec.plan.inputs, problem.objective.targetShape, spec.precision)
        new Batch(firstStep + done, block)
    }
  }

  /** The embedding ids that the worker will look up in this round. */
  def lookedUpIds(worker: Int, shards: Iterator[Shard]): Iterator[EmbeddingLookups.Ids] =
    Iterator(EmbeddingLookups.by(batches(worker, shards).map(_.block), problem.spec.plan))
}

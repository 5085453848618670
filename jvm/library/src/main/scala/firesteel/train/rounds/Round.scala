package firesteel.train.rounds

import firesteel.data.LabelledBlock
import firesteel.train.{TrainingProblem, EmbeddingLookups}

/** One worker's mini-batch. `step` is its optimizer step, counted from 0 across all epochs. */
private[firesteel] final class Batch(val step: Long, val block: LabelledBlock)

/**
 * One round of local SGD: consecutive optimizer steps of an epoch, after which the workers' weights
 * are averaged. It tells each worker which batches to train on.
 *
 * @param firstStep the round's first step, counted from 0 across all epochs
 */
private[firesteel] final class Round(
    val problem: TrainingProblem,
    val assignment: BatchAssignment,
    val firstStep: Long,
    val steps: Int)
    extends Serializable {
  val epoch: Int = (firstStep / assignment.steps).toInt

  /** The round's first step, counted within its epoch. */
  private val from: Int = (firstStep % assignment.steps).toInt
  private val stepsByBand: Seq[BandSteps] = assignment.stepsByBand(epoch, from, from + steps)

  def startsEpoch: Boolean = from == 0
  def endsEpoch: Boolean = from + steps == assignment.steps

  /**
   * The bands that this round reads, in order. A band is a group of an epoch's steps, and each
   * worker has one [[Shard]] of rows for it (see [[BatchAssignment]]).
   */
  def bands: Seq[Int] = stepsByBand.map(_.band)

  /**
   * The worker's batches in this round, where `shards` are its shards of `bands`. A step in which
   * the worker has no row is left out.
   */
  def batches(worker: Int, shards: Iterator[Shard]): Iterator[Batch] = {
    val spec = problem.spec
    // For each step, the shard that it reads and the indices of its rows in that shard.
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

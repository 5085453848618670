package firesteel.train

import firesteel.nn.plan.Plan
import firesteel.nn.tensors.Values
import firesteel.task.{IdleCores, NetworkSpec}
import firesteel.train.checkpoint.Snapshot

/**
 * A fit about to start or resume.
 *
 * @param first the first values of the trained dense weights
 * @param tables every table, whole. A solver changes the trained ones in place
 */
private[firesteel] final class Fit(
    val problem: Problem,
    val rows: CachedRows,
    val validation: Option[TrainingData],
    val isCheckpointed: Boolean,
    private var first: Values,
    val state: Array[Double],
    val tables: IndexedSeq[Values],
    val cores: IdleCores,
    val capacity: Capacity,
    val progress: Progress) {
  def data: TrainingData = rows.training

  def weights: Values = first

  /** For a solver that has copied them. */
  def releaseWeights(): Unit = first = null
}

/** The workers that train side by side, and the steps that they take between merges. */
private[firesteel] final case class RoundSizes(workers: Int, stepsPerRound: Int) {

  /** Workers merge gradients, and the driver makes the step. */
  def synchronous: Boolean = workers > 1 && stepsPerRound == 1
}

/** A method of training, with its settings. */
private[firesteel] trait Solver {
  def maxIter: Int

  /** Whether `maxIter` counts epochs of mini-batches, not iterations over all rows. */
  def miniBatch: Boolean

  /** Whether a larger `maxIter` would change the earlier steps. */
  def spansTheFit: Boolean = false

  /** Refuses a network that it cannot train. */
  def check(plan: Plan): Unit

  /** What it takes whatever the rows are. */
  def leastFootprint(spec: NetworkSpec): Footprint

  /** It asks the fit's capacity for room first. */
  def start(fit: Fit, resumed: Option[Snapshot]): Run
}

/** A solver at work. The trainer advances it, and validates, reports and saves in between. */
private[firesteel] trait Run extends AutoCloseable {
  def finished: Boolean

  /** The epochs or iterations so far, with the part of one that is under way. */
  def epochs: Double

  /** Runs one round or iteration. At the end of an epoch, it gives that epoch's loss. */
  def advance(): Option[Double]

  /** Known after the first `advance`. */
  def initialLoss: Double

  /** The trained dense weights as of the latest `advance`. They are not changed later. */
  def weights: Values
  def state: Array[Double]

  /** The weights of a finished run. */
  def result: Values = weights

  /** All that it takes, beside the fit's tables, to go on from here, if that is possible. */
  def snapshot: Option[Snapshot]

  /** `numWorkers` and `stepsPerRound`, if it trains in rounds. */
  def sizes: Option[RoundSizes] = None

  override def close(): Unit = ()
}

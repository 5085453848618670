package firesteel.train

import firesteel.nn.plan.Plan
import firesteel.nn.tensors.Values
import firesteel.task.{IdleCores, NetworkSpec}
import firesteel.train.checkpoint.Snapshot

/**
 * Everything that a solver needs to start or resume a fit.
 *
 * @param initialWeights the initial values of the trained weights outside embedding tables
 * @param state the layers' initial state, such as batch norm's running statistics
 * @param tables every embedding table. A solver updates the trained ones in place
 */
private[firesteel] final class FitContext(
    val problem: TrainingProblem,
    val rows: CachedRows,
    val validation: Option[TrainingData],
    val isCheckpointed: Boolean,
    private var initialWeights: Values,
    val state: Array[Double],
    val tables: IndexedSeq[Values],
    val cores: IdleCores,
    val memoryCheck: MemoryCheck,
    val progress: ProgressReporter) {
  def data: TrainingData = rows.training

  def weights: Values = initialWeights

  /** Frees the initial weights. A solver calls it once it has made its own copy. */
  def releaseWeights(): Unit = initialWeights = null
}

/** The number of local SGD workers, and the steps that each takes before their weights are averaged. */
private[firesteel] final case class RoundSizes(workers: Int, stepsPerRound: Int) {

  /** In synchronous training, the workers' gradients are averaged and the driver takes the step. */
  def synchronous: Boolean = workers > 1 && stepsPerRound == 1
}

/** An optimisation method, such as L-BFGS or Adam, with its settings. */
private[firesteel] trait Solver {
  def maxIter: Int

  /** Whether `maxIter` counts epochs of mini-batches, rather than full-batch iterations. */
  def miniBatch: Boolean

  /**
   * Whether `maxIter` affects earlier steps, as it does under a cosine schedule. If so, a resumed
   * fit may not change it.
   */
  def dependsOnMaxIter: Boolean = false

  /** Throws if this solver cannot train the network. */
  def check(plan: Plan): Unit

  /** The memory that the solver needs however few rows there are. */
  def minimumFootprint(spec: NetworkSpec): Footprint

  /** Checks that the fit has enough memory, and then starts it or resumes it from a checkpoint. */
  def start(fit: FitContext, resumed: Option[Snapshot]): SolverRun
}

/**
 * A running solver. [[Trainer]] advances it, and validates, reports and saves checkpoints in
 * between.
 */
private[firesteel] trait SolverRun extends AutoCloseable {
  def finished: Boolean

  /** The epochs or iterations so far, including the finished fraction of the current one. */
  def epochs: Double

  /**
   * Runs one full-batch iteration, or one round, in which the workers take some steps and their
   * weights are averaged. If that ends an epoch, it returns the epoch's loss.
   */
  def advance(): Option[Double]

  /** The loss before any training. It is known after the first `advance`. */
  def initialLoss: Double

  /**
   * The trained weights outside embedding tables, as of the latest `advance`. Later steps do not
   * modify this vector.
   */
  def weights: Values

  /** The layers' present state, such as batch norm's running statistics. */
  def state: Array[Double]

  /** The final weights, once the run has finished. */
  def result: Values = weights

  /**
   * Everything, apart from the embedding tables, that is needed to resume from this point. It is
   * `None` at a point that cannot be resumed from.
   */
  def snapshot: Option[Snapshot]

  /** The `numWorkers` and `stepsPerRound` in use, for a solver that trains in rounds. */
  def sizes: Option[RoundSizes] = None

  override def close(): Unit = ()
}

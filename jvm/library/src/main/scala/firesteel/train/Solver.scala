package firesteel.train

import org.apache.spark.SparkContext
import org.apache.spark.rdd.RDD
import org.apache.spark.storage.StorageLevel

import firesteel.nn.plan.Plan
import firesteel.nn.tensors.{ValueStore, Values}
import firesteel.task.{IdleCores, NetworkSpec}
import firesteel.train.checkpoint.Snapshot
import firesteel.train.transfer.{Deferred, ReduceScatter, Scratch}

/**
 * Everything that a solver needs to start or resume a fit.
 *
 * @param weights the trained part of the model's weights outside embedding tables. It starts with
 *   their initial values, and the solver may overwrite it
 * @param state the layers' initial state, such as batch norm's running statistics
 * @param tables every embedding table. A solver updates the trained ones in place
 * @param rowStorage where copies of the rows are cached
 */
private[firesteel] final class FitContext(
    val problem: TrainingProblem,
    val rows: CachedRows,
    val weights: ValueStore,
    val state: Array[Double],
    val tables: IndexedSeq[Values],
    val cores: IdleCores,
    val scratch: Scratch,
    val rowStorage: StorageLevel,
    val progress: ProgressReporter) {
  def data: TrainingData = rows.training
  def context: SparkContext = progress.context

  /** Prepares to merge the slices that a job's tasks give. [[ReduceScatter]] explains the sizes. */
  def reduction[A](job: RDD[Deferred[A]], bytesEach: Long, mergedBytes: Long): ReduceScatter[A] =
    new ReduceScatter(job, bytesEach, mergedBytes, scratch.heapBytes)
}

/**
 * When the trainer will read a run's weights. In between, a solver may leave them on the executors.
 *
 * @param now whether it will read them after this `advance`
 * @param atEpochEnd whether it reads them after every `advance` that ends an epoch
 */
private[firesteel] final case class WeightsWanted(now: Boolean, atEpochEnd: Boolean)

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

  /** The native memory that a task needs for the dense gradient and the optimizer's state. */
  def taskBytes(spec: NetworkSpec): Long

  /** The size of the vectors that it keeps on the driver, apart from those of embedding tables. */
  def scratchBytes(spec: NetworkSpec): Long

  /** Starts the fit, or resumes it from a checkpoint, whose vectors it must copy. */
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
  def advance(wanted: WeightsWanted): Option[Double]

  /** The loss before any training. It is known after the first `advance`. */
  def initialLoss: Double

  /**
   * The trained weights outside embedding tables, if the latest `advance` was told that they are
   * wanted, or has finished the run. They are valid until the next one.
   */
  def weights: ValueStore

  /** The layers' present state, such as batch norm's running statistics. */
  def state: Array[Double]

  /** The final weights, once the run has finished. */
  def result: ValueStore = weights

  /**
   * Everything, apart from the embedding tables, that is needed to resume from this point. It is
   * `None` at a point that cannot be resumed from.
   */
  def snapshot: Option[Snapshot]

  /** The `numWorkers` and `stepsPerRound` in use, for a solver that trains in rounds. */
  def sizes: Option[RoundSizes] = None

  override def close(): Unit = ()
}

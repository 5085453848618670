package firesteel.ml.scoring

import org.apache.spark.TaskContext
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.util.LongAccumulator

import firesteel.Cancellation
import firesteel.data.InputsReader
import firesteel.nn.{DenseTensor, Network, OutputSteps, Precision, Tensor}
import firesteel.task.{NetworkSpec, ScoringCores}

/**
 * Everything that the tasks of one `transform` need. It has identity equality, so Catalyst merges
 * two scoring expressions only if they come from the same call.
 *
 * @param skipped counts the invalid rows that are left out. Without it, they are errors
 * @param isLocal whether the tasks run in the driver's JVM
 */
private[firesteel] final class ScoringJob(
    val spec: NetworkSpec,
    weights: ModelWeights,
    val inputs: InputsReader,
    val skipped: Option[LongAccumulator],
    isLocal: Boolean)
    extends Serializable {

  /** How a row's outputs, one for each layer that `spec.emitted` names, are encoded. */
  val scoreBytes: ScoreBytes =
    new ScoreBytes(spec.plan.outputShapes.map(_.size).toArray, new OutputSteps(spec.plan).sequences)

  /**
   * Whether rows are divided among threads, and checked for repeats. That is for texts and images,
   * unless an output is a sequence, whose rows must be read one at a time to bound the heap.
   */
  val hasCostlyInputs: Boolean = inputs.isCostly && new OutputSteps(spec.plan).sequences.isEmpty

  /** Whether all networks of an executor read one copy of the weights. */
  def sharesWeights: Boolean = weights.areShared

  @transient
  private lazy val pool: NetworkPool = new NetworkPool(() => weights.start(spec))

  /** The rows that `scoreOne` has skipped. Each task has its own copy of the job, and so of this. */
  @transient
  private lazy val skippedSingly: SkippedRows = {
    val rows = new SkippedRows(skipped)
    // Outside a task, only the optimiser calls `scoreOne`, and its row is not the user's.
    Option(TaskContext.get()).foreach(_.addTaskCompletionListener[Unit](_ => rows.log()))
    rows
  }

  /**
   * The precision, as a query plan shows it. A cluster's driver cannot know what `auto` will
   * choose.
   */
  def precisionInPlan: String =
    if (spec.precision != Precision.Auto) s"precision=${spec.precision}"
    else if (isLocal) s"precision=auto: ${spec.localPrecision}"
    else "precision=auto: chosen by each executor"

  /**
   * Starts a scorer for the present task.
   *
   * @param positions where its rows have the input columns
   * @param executorCores the cores of the executor, which is the most tasks that share its heap
   * @param borrowsCores whether the task may use those of them that are idle
   */
  def startInTask(
      positions: Array[Int],
      executorCores: Int,
      borrowsCores: Boolean): DistinctScorer = {
    val cores = new ScoringCores(spec, if (borrowsCores) executorCores else 1)
    val networks = new NetworkReplicas(this, positions, cores, weights.startInTask(spec, _))
    new DistinctScorer(this, positions, networks, RecentScores.forTask(executorCores))
  }

  /**
   * Scores one row that holds only the input columns. It is the slow path, for plans that have no
   * scoring operator. The optimiser also tries a row of nulls, for which no network is started.
   */
  def scoreOne(row: InternalRow): Array[Byte] = {
    Cancellation.check()
    val positions = Array.range(0, row.numFields)
    val scorer =
      new BlockScorer(this, positions, blocks => pool.lend(ScoringJob.outputs(_, blocks)))
    skippedSingly.marked(scorer.score(1, _ => row)).head
  }
}

private[scoring] object ScoringJob {
  def outputs(network: Network, blocks: IndexedSeq[Tensor]): Seq[DenseTensor] =
    network.run(blocks, training = false).map(_.toDense)
}

package firesteel.ml.scoring

import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.util.LongAccumulator

import firesteel.Cancellation
import firesteel.data.InputsReader
import firesteel.nn.{DenseTensor, Network, OutputSteps, Tensor}
import firesteel.task.NetworkSpec

/**
 * Everything that the tasks of one `transform` need. It has identity equality, so Catalyst merges
 * two scoring expressions only if they come from the same call.
 *
 * @param skipped counts the invalid rows that are left out. Without it, they are errors
 */
private[firesteel] final class ScoringJob(
    val spec: NetworkSpec,
    weights: ModelWeights,
    val inputs: InputsReader,
    val skipped: Option[LongAccumulator])
    extends Serializable {

  /** How a row's outputs, one for each layer that `spec.emitted` names, are encoded. */
  val scoreBytes: ScoreBytes =
    new ScoreBytes(spec.plan.outputShapes.map(_.size).toArray, new OutputSteps(spec.plan).sequences)

  @transient
  private lazy val pool: NetworkPool = new NetworkPool(() => weights.start(spec))

  /** Starts a scorer for the present task. `positions` says where its rows have the input columns. */
  def startInTask(positions: Array[Int]): BlockScorer = {
    val network = weights.startInTask(spec)
    new BlockScorer(this, positions, outputs(network, _), () => network.close())
  }

  /**
   * Scores one row that holds only the input columns. It is the slow path, for plans that have no
   * scoring operator. The optimiser also tries a row of nulls, for which no network is started.
   */
  def scoreOne(row: InternalRow): Array[Byte] = {
    Cancellation.check()
    val positions = Array.range(0, row.numFields)
    val scorer = new BlockScorer(this, positions, blocks => pool.lend(outputs(_, blocks)), () => ())
    scorer.score(1, _ => row).head
  }

  private def outputs(network: Network, blocks: IndexedSeq[Tensor]): Seq[DenseTensor] =
    network.run(blocks, training = false).map(_.toDense)
}

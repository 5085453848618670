package firesteel.ml.scoring

import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.util.LongAccumulator

import firesteel.Cancellation
import firesteel.data.InputsReader
import firesteel.nn.{DenseTensor, Network, OutputSteps, Tensor}
import firesteel.task.NetworkSpec

/**
 * All that the tasks of one `transform` need. It equals only itself.
 *
 * @param skipped counts invalid rows; without it they are refused
 */
private[firesteel] final class ScoringJob(
    val spec: NetworkSpec,
    weights: ModelWeights,
    val inputs: InputsReader,
    val skipped: Option[LongAccumulator])
    extends Serializable {

  /** How a row's outputs, one for each of `spec.emitted`, are encoded. */
  val scoreBytes: ScoreBytes =
    new ScoreBytes(spec.plan.outputShapes.map(_.size).toArray, new OutputSteps(spec.plan).sequences)

  @transient
  private lazy val pool: NetworkPool = new NetworkPool(() => weights.start(spec))

  /** `positions` are those of the inputs in the rows that it will get. */
  def startInTask(positions: Array[Int]): BlockScorer = {
    val network = weights.startInTask(spec)
    new BlockScorer(this, positions, outputs(network, _), () => network.close())
  }

  /** Scores a row of the inputs alone. One of nulls, as the optimiser tries, starts no network. */
  def scoreOne(row: InternalRow): Array[Byte] = {
    Cancellation.check()
    val positions = Array.range(0, row.numFields)
    val scorer = new BlockScorer(this, positions, blocks => pool.lend(outputs(_, blocks)), () => ())
    scorer.score(1, _ => row).head
  }

  private def outputs(network: Network, blocks: IndexedSeq[Tensor]): Seq[DenseTensor] =
    network.run(blocks, training = false).map(_.toDense)
}

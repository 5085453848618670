package firesteel.ml.scoring

import java.io.OutputStream
import java.util.UUID

import org.apache.spark.SparkContext
import org.apache.spark.ml.linalg.Vector

import firesteel.data.{Blocks, InputSources, InvalidRow}
import firesteel.nn.{DenseTensor, Network, OutputSteps, Tensor}
import firesteel.nn.io.NetworkWeights
import firesteel.nn.tensors.Heap
import firesteel.task.{BroadcastRef, NetworkSpec}

/**
 * Scores with one trained network: single rows in this JVM, and datasets through a [[ScoringJob]].
 * Any number of threads may share it.
 *
 * @param isResident whether an executor loads the weights into native memory once, and keeps them
 *   between jobs
 */
private[firesteel] final class Scorer(
    val spec: NetworkSpec,
    learned: NetworkWeights,
    isResident: Boolean) {
  private val rounded = learned.in(spec.precision)
  private val pool = new NetworkPool(() => Network.started(spec.start())(_.loadValues(rounded)))
  private var shipped: Option[(SparkContext, ModelWeights)] = None

  /** Whether the network gives a vector for each step of a sequence, and not one for each row. */
  val givesSteps: Boolean = OutputSteps.isSequence(spec.graph)

  /** The network's outputs for one row, which has a vector of the right size for each input. */
  def score(row: Array[Vector]): Array[Double] =
    Scorer.checked(spec, row)(blocks => pool.lend(_.run(blocks, training = false).head.toDense))

  /** Writes the weights as safetensors. */
  def write(out: OutputStream): Unit = rounded.write(out, spec.graph)

  /** The part of the network that these columns need. */
  def specFor(columns: Seq[OutputColumn]): NetworkSpec = {
    val layers = columns.flatMap(_.layers).distinct
    if (layers == spec.emitted) spec else spec.copy(emitted = layers)
  }

  /**
   * The job of one `transform`. `inputs` must be those of the part of the network that `added`
   * needs.
   */
  def job(
      context: SparkContext,
      inputs: InputSources,
      skip: Boolean,
      added: Seq[OutputColumn]): ScoringJob = {
    val skipped = if (skip) Some(context.longAccumulator("Firesteel skipped rows")) else None
    new ScoringJob(specFor(added), weightsIn(context), inputs.reader, skipped, context.isLocal)
  }

  /** All of a model's transforms share one broadcast. Spark removes it when nothing refers to it. */
  private def weightsIn(context: SparkContext): ModelWeights = synchronized {
    shipped match {
      case Some((owner, weights)) if owner eq context => weights
      case _ =>
        // A broadcast holds the weights both serialised and deserialised.
        val bytes = (rounded.weights +: rounded.tables).map(_.bytes).sum
        if (!context.isLocal) Heap.require(2 * bytes, "Broadcasting the model")
        val cacheKey = if (isResident) Some(UUID.randomUUID) else None
        val weights = new ModelWeights(BroadcastRef(context, rounded), cacheKey)
        shipped = Some(context -> weights)
        weights
    }
  }
}

private[firesteel] object Scorer {

  /** Runs `forward` on one row, and refuses the row unless its inputs and outputs are finite. */
  def checked(spec: NetworkSpec, row: Array[Vector])(
      forward: IndexedSeq[Tensor] => DenseTensor): Array[Double] = {
    row.foreach(InvalidRow.unlessFinite(_, "feature", spec.precision))
    val outputs =
      forward(Blocks.stackInputs(IndexedSeq(row), spec.plan.inputs, spec.precision)).values
    InvalidRow.unless(InvalidRow.hasFiniteOutputs(outputs, 0, outputs.length), InvalidRow.Overflow)
    outputs
  }
}

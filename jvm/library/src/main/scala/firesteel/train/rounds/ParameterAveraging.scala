package firesteel.train.rounds

import scala.reflect.ClassTag

import org.apache.spark.rdd.RDD

import firesteel.nn.TrainableNetwork
import firesteel.nn.tensors.Values
import firesteel.train.checkpoint.Snapshot

/**
 * How [[LocalSgd]] exchanges the dense weights, which are those outside embedding tables. An
 * implementation keeps them and the optimizer state on the driver, sends them to the workers in
 * each round, and averages what comes back.
 */
private[rounds] trait ParameterAveraging {

  /** How the optimizer is adjusted for the number of workers. */
  def stepScaling: StepScaling

  /** The average of the workers' weights, which is the model so far. */
  def weights: Values

  /** Runs one round's Spark job, and updates the dense weights from its result. */
  def run(job: RoundJob): RoundResult

  /** Adds the weights and the optimizer state to a checkpoint. */
  def addedTo(snapshot: Snapshot): Snapshot
}

/**
 * The worker's side of a [[ParameterAveraging]]. It is serialised into each worker's task, which
 * returns values of type `A`. In its methods, `solver` is the worker's optimizer. That is `None` in
 * synchronous training, where workers return gradients and the driver updates the weights.
 */
private[rounds] trait WorkerTransport[A] extends Serializable {

  /** Sets the dense weights and the optimizer state that the round starts from. */
  def load(trainable: TrainableNetwork, solver: Option[TrainableNetwork#Updater]): Unit

  /** What the worker sends back once it has taken its optimizer steps. */
  def results(
      worker: Int,
      outcome: WorkerResult,
      trainable: TrainableNetwork,
      solver: Option[TrainableNetwork#Updater]): Iterator[A]
}

/** The Spark job of one round, before the transport of its weights has been chosen. */
private[rounds] abstract class RoundJob(val round: Round, val states: LayerStateMerge) {

  /** The total size of the embedding rows that are sent to the workers. */
  def rowBytes: Long

  /** The job's RDD, with one partition for each worker. */
  def tasks[A: ClassTag](transport: WorkerTransport[A]): RDD[A]
}

/**
 * The result of a round, after averaging.
 *
 * @param tables the updated rows of each trained embedding table
 * @param penalty the L2 penalty if the driver took the optimizer step, and otherwise 0, since the
 *   workers' losses then include it
 * @param hasFiniteWeights whether all dense weights are still finite
 */
private[rounds] final case class RoundResult(
    outcome: WorkerResult,
    tables: IndexedSeq[EmbeddingRows],
    penalty: Double,
    hasFiniteWeights: Boolean) {
  def allFinite: Boolean =
    hasFiniteWeights && Values.of(outcome.state).allFinite && tables.forall(_.allFinite)
}

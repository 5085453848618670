package firesteel.train.rounds

import firesteel.nn.TrainableNetwork
import firesteel.nn.tensors.ValueStore
import firesteel.train.checkpoint.Snapshot
import firesteel.train.transfer.Deferred

/**
 * How [[LocalSgd]] exchanges the dense weights, which are those outside embedding tables. An
 * implementation keeps them and the optimizer state in the driver's scratch space, and builds their
 * next version from the slices that the workers send back.
 */
private[rounds] trait ParameterAveraging {

  /** How the optimizer is adjusted for the number of workers. */
  def stepScaling: StepScaling

  /** The average of the workers' weights, which is the model so far. */
  def weights: ValueStore

  /** The vectors that the workers start a round from. */
  def sent: IndexedSeq[ValueStore]

  /** The most bytes that one worker sends back. */
  def returnedBytes: Long

  def transport(round: Round): WorkerTransport

  /** Takes one averaged slice, and says whether it is finite. Nothing changes before `commit`. */
  def receive(round: Round, slice: WorkerUpdate): Boolean

  /**
   * Ends a round whose slices have all been received, and updates the embedding rows too. It
   * returns the L2 penalty if the driver took the step, and otherwise 0, since the workers' losses
   * then include it.
   */
  def commit(round: Round, outcome: WorkerResult, rows: RowExchange): Double

  /** Adds the weights and the optimizer state to a checkpoint. */
  def addedTo(snapshot: Snapshot): Snapshot
}

/**
 * The worker's side of a [[ParameterAveraging]], which is serialised into each worker's task. In
 * its methods, `solver` is the worker's optimizer. That is `None` in synchronous training, where
 * workers return gradients and the driver updates the weights.
 */
private[rounds] trait WorkerTransport extends Serializable {

  /** Sets the dense weights and the optimizer state from the vectors that were `sent`. */
  def load(
      sent: IndexedSeq[ValueStore],
      trainable: TrainableNetwork,
      solver: Option[TrainableNetwork#Updater]): Unit

  /** What the worker sends back once it has trained on `rows` rows. */
  def results(
      worker: Int,
      rows: Long,
      sent: => IndexedSeq[ValueStore],
      trainable: TrainableNetwork,
      solver: Option[TrainableNetwork#Updater]): Iterator[Deferred[WorkerUpdate]]
}

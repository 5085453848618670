package firesteel.train.rounds

import firesteel.nn.TrainableNetwork
import firesteel.nn.tensors.Values
import firesteel.task.BroadcastRef
import firesteel.train.{FitContext, OrderedTreeReduce, ResultSizes, RoundSizes}
import firesteel.train.checkpoint.Snapshot

/**
 * A full copy of the trained weights outside embedding tables, or of their gradient, and of the
 * optimizer state.
 */
private final case class Replica(weights: Values, optimizerState: Values)

/**
 * The [[ParameterAveraging]] for local SGD that sends the full weights and optimizer state in both
 * directions, without rounding. See [[RoundPlan.suitsSlices]] for when it is used.
 */
private[rounds] final class FullWeightAveraging(
    solver: MiniBatchSolver,
    fit: FitContext,
    sizes: RoundSizes,
    stores: IndexedSeq[EmbeddingStore],
    resumed: Option[Snapshot])
    extends ParameterAveraging {
  private val spec = fit.problem.spec
  private val empty = Values.zeros(0, spec.precision)

  override val stepScaling: StepScaling = StepScaling.plain(solver.rule, sizes.workers)

  // A checkpoint omits empty vectors, so their precision has to be set again after reading.

  /** The workers' average, which is the model so far. */
  private var mean: Values = resumed.fold(fit.weights)(_.values("weights")).in(spec.precision)

  /**
   * Where the next round starts. With the outer momentum of [[StepScaling]], this is a look-ahead
   * point beyond the average.
   */
  private var next: Replica = resumed match {
    case Some(saved) =>
      Replica(saved.values("next").in(spec.precision), saved.values("memory").in(spec.precision))
    case None => Replica(
        mean,
        Values.zeros(Math.multiplyExact(solver.rule.slots, mean.length), spec.precision))
  }

  override def weights: Values = mean

  /**
   * In a checkpoint, `next` is the weights that the next round starts from, and `memory` is the
   * optimizer state.
   */
  override def addedTo(snapshot: Snapshot): Snapshot =
    snapshot.add("weights", mean).add("next", next.weights).add("memory", next.optimizerState)

  override def run(job: RoundJob): RoundResult = {
    // In synchronous training the workers return only gradients, so they need no optimizer state.
    val sent = if (sizes.synchronous) next.copy(optimizerState = empty) else next
    val start = BroadcastRef(fit.progress.context, sent)
    // Merging takes the union of the workers' embedding rows, so all of those reach the driver
    // however the tree is shaped.
    val bytes = ResultSizes(
      sizes.workers,
      sent.weights.bytes + sent.optimizerState.bytes,
      job.rowBytes / sizes.workers,
      job.rowBytes)
    val states = job.states // A local copy keeps the job out of the closure.
    val result =
      try OrderedTreeReduce(
          job.tasks(new FullWeightAveraging.Transport(start)),
          bytes)(_.merge(_, states))
      finally start.destroy()
    if (sizes.synchronous) stepped(job.round, result)
    else {
      val averaged = result.replica
      val momentum = stepScaling.outerMomentum(job.round.steps)
      // Nesterov's look-ahead point is `average + momentum * (average - previous average)`.
      next = if (momentum == 0) averaged
      else averaged.copy(weights = averaged.weights.copy.blend(mean, -momentum))
      mean = averaged.weights
      RoundResult(result.outcome, result.outcome.tables.map(_.state), penalty = 0.0, mean.allFinite)
    }
  }

  /** In synchronous training, takes one optimizer step on the driver along the averaged gradient. */
  private def stepped(round: Round, gradients: FullWeightAveraging.Result): RoundResult = {
    val outcome = gradients.outcome
    val rows = stores.zip(outcome.tables).map { case (store, gradient) =>
      store.take(gradient.state.ids, withOptimizerState = true)
    }
    val network = spec.start()
    try {
      val trainable = fit.problem.load(new TrainableNetwork(network), next.weights, outcome.state)
      val local = new LoadedEmbeddings(trainable, rows, Some(stepScaling.rule))
      val updater = local.updater.get
      updater.setMemory(next.optimizerState)
      trainable.setGradient(gradients.replica.weights)
      for ((store, gradient) <- stores.zip(outcome.tables))
        trainable.setRowGradient(store.table, gradient.scaleToMeanGradient(outcome.rows))
      val penalty =
        updater.step(
          solver.learningRate(round.firstStep, round.assignment.steps),
          round.firstStep + 1)
      mean = trainable.weights
      next = Replica(mean, updater.memory)
      RoundResult(outcome, local.tables, penalty, mean.allFinite)
    } finally network.close()
  }
}

private object FullWeightAveraging {

  /** What one worker returns, or the average of what several do. */
  private final case class Result(outcome: WorkerResult, replica: Replica) {

    /** Averages two results in place, overwriting this one's vectors. */
    def merge(later: Result, states: LayerStateMerge): Result = {
      val share = outcome.shareOf(later.outcome)
      replica.weights.blend(later.replica.weights, share)
      replica.optimizerState.blend(later.replica.optimizerState, share)
      Result(outcome.merge(later.outcome, states), replica)
    }
  }

  /**
   * Runs in a worker's task. It returns the worker's weights and optimizer state, or its gradient
   * if it has no optimizer, as in synchronous training.
   */
  private final class Transport(start: BroadcastRef[Replica]) extends WorkerTransport[Result] {
    override def load(
        trainable: TrainableNetwork,
        solver: Option[TrainableNetwork#Updater]): Unit = {
      trainable.setWeights(start.value.weights)
      solver.foreach(_.setMemory(start.value.optimizerState))
    }

    override def results(
        worker: Int,
        outcome: WorkerResult,
        trainable: TrainableNetwork,
        solver: Option[TrainableNetwork#Updater]): Iterator[Result] = {
      val replica = solver match {
        case Some(updater) => Replica(trainable.weights, updater.memory)
        case None => Replica(trainable.gradient, Values.zeros(0, trainable.network.precision))
      }
      Iterator(Result(outcome, replica))
    }
  }
}

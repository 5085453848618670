package firesteel.train.rounds

import firesteel.nn.TrainableNetwork
import firesteel.nn.tensors.{ValueStore, Values}
import firesteel.train.{FitContext, RoundSizes}
import firesteel.train.checkpoint.Snapshot
import firesteel.train.transfer.{Deferred, DoubleBuffer, ReduceScatter}

/**
 * A slice of the dense weights, or of their gradient or optimizer state, as a mean over workers
 * that trained on `rows` rows.
 */
private[rounds] final case class VectorSlice(isMemory: Boolean, at: Int, rows: Long, values: Values)
    extends WorkerUpdate {

  /** Averages in place, overwriting this one's values. */
  def merge(later: VectorSlice): VectorSlice = {
    values.blend(later.values, later.rows.toDouble / (rows + later.rows).toDouble)
    copy(rows = rows + later.rows)
  }
}

/**
 * The [[ParameterAveraging]] for local SGD that sends the full weights and optimizer state in both
 * directions, without rounding. See [[RoundPlan.suitsSlices]] for when it is used.
 */
private[rounds] final class FullWeightAveraging(
    solver: MiniBatchSolver,
    fit: FitContext,
    sizes: RoundSizes,
    resumed: Option[Snapshot])
    extends ParameterAveraging {
  private val spec = fit.problem.spec
  private val count: Int = fit.weights.length

  override val stepScaling: StepScaling = StepScaling.plain(solver.rule, sizes.workers)

  /** The workers' average, which is the model so far. */
  private val mean = buffer("weights", fit.weights)

  /**
   * Where the next round starts. With the outer momentum of [[StepScaling]], this is a look-ahead
   * point beyond the average.
   */
  private val start: DoubleBuffer =
    if (sizes.workers == 1 || sizes.synchronous) mean
    else buffer("next", fit.scratch.copyOf(fit.weights))

  private val memory =
    buffer(
      "memory",
      fit.scratch.zeros(Math.multiplyExact(solver.rule.slots, count), spec.precision))

  /** Whether `memory` is still all zeros, which need not be sent. */
  private var isFresh: Boolean = resumed.isEmpty

  override def weights: ValueStore = mean.current

  /** In synchronous training the workers return only gradients, so they need no optimizer state. */
  override def sent: IndexedSeq[ValueStore] =
    Vector(start.current) ++ Some(memory.current).filterNot(_ => sizes.synchronous || isFresh)

  override def returnedBytes: Long =
    mean.current.bytes + (if (sizes.synchronous) 0 else memory.current.bytes)

  override def transport(round: Round): WorkerTransport =
    new FullWeightAveraging.Transport(sizes.workers)

  override def receive(round: Round, slice: WorkerUpdate): Boolean = {
    val VectorSlice(isMemory, at, _, values) = slice.asInstanceOf[VectorSlice]
    (if (isMemory) memory else mean).next.write(at, values)
    val isFinite = isMemory || values.allFinite
    if (!isMemory && (start ne mean)) {
      // Nesterov's look-ahead point is `average + momentum * (average - previous average)`.
      val momentum = stepScaling.outerMomentum(round.steps)
      if (momentum > 0) values.blend(mean.current.read(at, values.length), -momentum)
      start.next.write(at, values)
    }
    isFinite
  }

  override def commit(round: Round, outcome: WorkerResult, rows: RowExchange): Double = {
    val penalty = if (sizes.synchronous) step(round, outcome, rows) else 0.0
    if (!sizes.synchronous) rows.commit()
    Seq(mean, start, memory).distinct.foreach(_.swap())
    isFresh = false
    penalty
  }

  /**
   * In a checkpoint, `next` is the weights that the next round starts from, and `memory` is the
   * optimizer state.
   */
  override def addedTo(snapshot: Snapshot): Snapshot =
    snapshot.add("weights", mean.current).add("next", start.current).add("memory", memory.current)

  /** In synchronous training, takes one optimizer step on the driver along the averaged gradient. */
  private def step(round: Round, outcome: WorkerResult, rows: RowExchange): Double = {
    val network = spec.start()
    try {
      // The frozen weights play no part in a step, so they are not loaded.
      val trainable = new TrainableNetwork(network)
      trainable.weights.write(0, mean.current)
      trainable.gradient.write(0, mean.next)
      val rate = solver.learningRate(round.firstStep, round.assignment.steps)
      val (penalty, updater) = rows.stepOnDriver(trainable, stepScaling.rule, outcome.rows) {
        updater =>
          updater.memory.write(0, memory.current)
          updater.step(rate, round.firstStep + 1) -> updater
      }
      mean.next.write(0, trainable.weights)
      memory.next.write(0, updater.memory)
      if (mean.next.allFinite) penalty else Double.NaN
    } finally network.close()
  }

  /** A buffer that starts as `first`, or as the checkpoint's vector of this name. */
  private def buffer(name: String, first: ValueStore): DoubleBuffer = {
    for (saved <- resumed) first.write(0, saved.values(name))
    new DoubleBuffer(first, fit.scratch)
  }
}

private object FullWeightAveraging {

  /**
   * Runs in a worker's task. It returns the worker's weights and optimizer state, or its gradient
   * if it has no optimizer, as in synchronous training.
   */
  private final class Transport(workers: Int) extends WorkerTransport {
    override def load(
        sent: IndexedSeq[ValueStore],
        trainable: TrainableNetwork,
        solver: Option[TrainableNetwork#Updater]): Unit = {
      trainable.weights.write(0, sent.head)
      for (updater <- solver) sent.lift(1).fold(updater.zeroMemory())(updater.memory.write(0, _))
    }

    override def results(
        worker: Int,
        rows: Long,
        sent: => IndexedSeq[ValueStore],
        trainable: TrainableNetwork,
        solver: Option[TrainableNetwork#Updater]): Iterator[Deferred[WorkerUpdate]] = {
      def slices(vector: ValueStore, isMemory: Boolean): Iterator[Deferred[WorkerUpdate]] =
        ReduceScatter.slices(vector.length, vector.precision.bytes.toLong, workers) { (at, count) =>
          VectorSlice(isMemory, at, rows, vector.read(at, count))
        }
      solver.fold(slices(trainable.gradient, isMemory = false)) { updater =>
        slices(trainable.weights, isMemory = false) ++ slices(updater.memory, isMemory = true)
      }
    }
  }
}

package firesteel.train.rounds

import firesteel.nn.{Precision, TrainableNetwork}
import firesteel.nn.tensors.ValueStore
import firesteel.train.{FitContext, RoundSizes}
import firesteel.train.checkpoint.Snapshot
import firesteel.train.transfer.{Deferred, DoubleBuffer, ReduceScatter}

/**
 * The mean change of one slice of the dense weights over workers that trained on `rows` rows, and
 * the mean of any optimizer state that they sent.
 *
 * @param at where the slice starts
 * @param step the change in each weight over the whole round
 */
private[rounds] final class SliceDelta(
    val at: Int,
    val rows: Long,
    val step: BFloat16Array,
    val optimizerState: Option[BFloat16Array])
    extends WorkerUpdate

private[rounds] object SliceDelta {

  /**
   * Averages the deltas, weighted by their rows. They are added in the order given, which
   * determines the last bits of the result.
   */
  def mean(all: Seq[SliceDelta]): SliceDelta = {
    def meanOf(some: Seq[SliceDelta])(part: SliceDelta => BFloat16Array): BFloat16Array = {
      val rows = some.map(_.rows).sum.toDouble
      BFloat16Array.weightedSum(some.map(delta =>
        part(delta) -> (delta.rows.toDouble / rows).toFloat))
    }
    val senders = all.filter(_.optimizerState.nonEmpty)
    val optimizerState = if (senders.isEmpty) None else Some(meanOf(senders)(_.optimizerState.get))
    new SliceDelta(all.head.at, all.map(_.rows).sum, meanOf(all)(_.step), optimizerState)
  }
}

/**
 * The [[ParameterAveraging]] for several workers of local SGD. Each sends the change in its
 * weights, its delta, as bfloat16, and the driver adds their mean to weights that it keeps in
 * float.
 *
 * Only the optimizer's last slot outlives a round, which is Adam's second moment or SGD's velocity.
 */
private[rounds] final class SlicedDeltaAveraging(
    solver: MiniBatchSolver,
    fit: FitContext,
    sizes: RoundSizes,
    resumed: Option[Snapshot])
    extends ParameterAveraging {
  private val count: Int = fit.weights.length

  override val stepScaling: StepScaling = StepScaling.scaled(solver.rule, sizes)

  /** The weights that the next round starts from. */
  private val start = buffer("next", fit.weights)

  /**
   * The outer momentum of [[StepScaling]] starts the workers from a look-ahead point. This is its
   * offset from the average.
   */
  private val lookAhead = buffer("lead", fit.scratch.zeros(count, Precision.Float))

  private val lastSlot =
    buffer("lastSlot", fit.scratch.zeros(if (solver.rule.slots == 0) 0 else count, Precision.Float))

  /** Whether `lastSlot` is still all zeros, which need not be sent. */
  private var isFresh: Boolean = resumed.isEmpty

  override def weights: ValueStore = ValueStore.computed(count, Precision.Float) { (at, length) =>
    val mean = start.current.read(at, length)
    rounded(lookAhead, at, length).addTo(mean.floats, -1f)
    mean
  }

  override def sent: IndexedSeq[ValueStore] =
    Vector(start.current) ++ Some(lastSlot.current).filterNot(_ => isFresh)

  override def returnedBytes: Long = 2L * (count + lastSlot.current.length.toLong)

  override def transport(round: Round): WorkerTransport = new SlicedDeltaAveraging.Transport(
    sizes.workers,
    // Adam's second moment changes so slowly that one worker's copy serves for all.
    hasOneSender = solver.rule.kernel.kind == "adam",
    Permutation.seed(solver.seed, round.firstStep))

  /**
   * Applies the delta with Nesterov momentum: the weights end up beyond the new average by the
   * momentum times the distance that the average has moved.
   */
  override def receive(round: Round, slice: WorkerUpdate): Boolean = {
    val delta = slice.asInstanceOf[SliceDelta]
    val (at, length) = (delta.at, delta.step.length)
    val momentum = stepScaling.outerMomentum(round.steps).toFloat
    // The workers began at the old average plus the look-ahead, so the average moved by both terms.
    val lead =
      BFloat16Array.weightedSum(Seq(delta.step, rounded(lookAhead, at, length)).map(_ -> momentum))
    val moved = start.current.read(at, length)
    for (term <- Seq(delta.step, lead)) term.addTo(moved.floats, 1f)
    start.next.write(at, moved)
    lookAhead.next.write(at, lead.toValues)
    if (solver.rule.slots > 0) {
      lastSlot.next.write(
        at,
        delta.optimizerState.fold(lastSlot.current.read(at, length))(_.toValues))
    }
    moved.allFinite
  }

  override def commit(round: Round, outcome: WorkerResult, rows: RowExchange): Double = {
    rows.commit()
    Seq(start, lookAhead, lastSlot).foreach(_.swap())
    isFresh = false
    0.0
  }

  override def addedTo(snapshot: Snapshot): Snapshot = snapshot
    .add("next", start.current)
    .add("lead", lookAhead.current)
    .add("lastSlot", lastSlot.current)

  /** A slice of a vector whose floats are all exact in bfloat16. */
  private def rounded(vector: DoubleBuffer, at: Int, length: Int): BFloat16Array =
    BFloat16Array.of(vector.current.read(at, length).floats)

  /** A buffer that starts as `first`, or as the checkpoint's vector of this name. */
  private def buffer(name: String, first: ValueStore): DoubleBuffer = {
    for (saved <- resumed) first.write(0, saved.values(name))
    new DoubleBuffer(first, fit.scratch)
  }
}

private object SlicedDeltaAveraging {

  /**
   * Runs in a worker's task, and returns a [[SliceDelta]] for each slice.
   *
   * @param hasOneSender whether the workers take the slices' optimizer state in rotation. Otherwise
   *   each sends all of it
   * @param turn the round's random number, at which that rotation starts
   */
  private final class Transport(workers: Int, hasOneSender: Boolean, turn: Long)
      extends WorkerTransport {
    override def load(
        sent: IndexedSeq[ValueStore],
        trainable: TrainableNetwork,
        solver: Option[TrainableNetwork#Updater]): Unit = {
      trainable.weights.write(0, sent.head)
      // Adam's first moment is not sent, and restarts from 0 in each round.
      solver.get.zeroMemory()
      sent.lift(1).foreach(solver.get.lastSlot.write(0, _))
    }

    override def results(
        worker: Int,
        rows: Long,
        sent: => IndexedSeq[ValueStore],
        trainable: TrainableNetwork,
        solver: Option[TrainableNetwork#Updater]): Iterator[Deferred[WorkerUpdate]] = {
      val (before, after, lastSlot) = (sent.head, trainable.weights, solver.get.lastSlot)
      val sliceLength = ReduceScatter.sliceLength(after.length, itemBytes = 4, workers)
      ReduceScatter.slices(after.length, itemBytes = 4, workers) { (at, count) =>
        val (change, old) = (after.read(at, count).floats, before.read(at, count).floats)
        for (index <- change.indices) change(index) -= old(index)
        val isSender = !hasOneSender || Math.floorMod(turn + at / sliceLength, workers) == worker
        val optimizerState =
          if (isSender && lastSlot.length > 0) Some(lastSlot.read(at, count).floats) else None
        new SliceDelta(at, rows, BFloat16Array.of(change), optimizerState.map(BFloat16Array.of))
      }
    }
  }
}

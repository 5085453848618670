package firesteel.train.rounds

import scala.collection.mutable
import scala.util.Random

import org.apache.spark.HashPartitioner
import org.apache.spark.rdd.RDD

import firesteel.nn.{Precision, TrainableNetwork}
import firesteel.nn.tensors.Values
import firesteel.task.{BroadcastRef, ClusterSettings, KryoSafe}
import firesteel.train.{FitContext, OrderedTreeReduce, RoundSizes}
import firesteel.train.checkpoint.Snapshot

/**
 * The [[ParameterAveraging]] for several workers of local SGD, which keeps the driver's traffic
 * independent of their number.
 *
 * Each worker sends the change in its weights, its delta, as bfloat16, cut into contiguous slices.
 * Large deltas are shuffled to tasks that each average some slices, like the reduce-scatter half of
 * an all-reduce, so the driver receives one averaged delta. The driver keeps the weights and
 * broadcasts them again, so a round's lineage never reaches back to earlier rounds.
 */
private[rounds] final class SlicedDeltaAveraging(
    solver: MiniBatchSolver,
    fit: FitContext,
    sizes: RoundSizes,
    resumed: Option[Snapshot]) extends ParameterAveraging {
  import SlicedDeltaAveraging._

  private val context = fit.progress.context
  private val count: Int = fit.problem.spec.plan.trained.length
  private val layout = new SliceLayout(count, sizes.workers, solver.rule)

  /** The most that the workers together may send to the driver without averaging tasks between. */
  private val maxDirectBytes: Long =
    OrderedTreeReduce.maxDirectBytes(new ClusterSettings(context.getConf).maxResultBytes)

  override val stepScaling: StepScaling = StepScaling.scaled(solver.rule, sizes)

  /** The weights that the next round starts from, with their optimizer state. */
  private val slices: IndexedSeq[WeightSlice] = {
    val first = resumed.fold(fit.weights)(_.values("next"))
    fit.releaseWeights()
    layout.starts.map { start =>
      val length = layout.length.min(count - start)
      val optimizerState = restored("lastSlot", start, if (solver.rule.slots == 0) 0 else length)
      new WeightSlice(start, first.slice(start, length).in(Precision.Float).copy, optimizerState)
    }
  }

  /**
   * The outer momentum of [[StepScaling]] starts the workers from a look-ahead point. These are its
   * offsets from the average, for each slice.
   */
  private val lookAheads: IndexedSeq[BFloat16Array] =
    slices.map(weightSlice => restored("lead", weightSlice.start, weightSlice.length))

  /** The workers' average, which `weights` computes on demand and keeps until the next round. */
  private var mean: Option[Values] = None

  override def weights: Values = {
    if (mean.isEmpty) mean = Some(added(next, lookAheads, -1f))
    mean.get
  }

  /**
   * In a checkpoint, `next` is the weights that the next round starts from, `lead` is the
   * look-ahead offsets, and `lastSlot` is the only optimizer state that outlives a round: Adam's
   * second moment or SGD's velocity.
   */
  override def addedTo(snapshot: Snapshot): Snapshot = {
    def floats(parts: Seq[BFloat16Array]): Values =
      added(Values.zeros(parts.map(_.length).sum, Precision.Float), parts, 1f)
    snapshot.add(
      "next",
      next).add("lead", floats(lookAheads)).add("lastSlot", floats(slices.map(_.optimizerState)))
  }

  override def run(job: RoundJob): RoundResult = {
    mean = None
    var outcome = Option.empty[WorkerResult]
    var isFinite = true
    def applyPiece(piece: Piece): Unit = piece.content match {
      case Left(result) => outcome = Some(result)
      case Right(delta) =>
        slices(piece.slice).advance(
          delta,
          lookAheads(piece.slice),
          stepScaling.outerMomentum(job.round.steps))
        isFinite &&= slices(piece.slice).weights.allFinite
    }
    val start = slices.map(BroadcastRef(context, _))
    val transport = new Transport(start, layout, Permutation.seed(solver.seed, job.round.firstStep))
    try merge(
        job.tasks(transport),
        layout.mergesBeside(job.rowBytes, maxDirectBytes),
        job.states)(applyPiece)
    finally start.foreach(_.destroy())
    RoundResult(outcome.get, outcome.get.tables.map(_.state), penalty = 0.0, isFinite)
  }

  /** Averages the pieces in `tasks` tasks, or on the driver if that is 0, and applies each mean. */
  private def merge(pieces: RDD[Piece], tasks: Int, states: LayerStateMerge)(
      applyPiece: Piece => Unit): Unit =
    if (tasks == 0) merged(KryoSafe.collect(pieces).iterator, states).foreach(applyPiece)
    else {
      val merges = pieces
        .map(piece => piece.slice -> KryoSafe(piece))
        .partitionBy(new HashPartitioner(tasks))
        .mapPartitions(partition => merged(partition.map(pair => KryoSafe.open(pair._2)), states))
      // In local mode the tasks read the driver's own slices, so those must not be updated until
      // the job has ended. On a cluster, each result is applied as it arrives.
      if (context.isLocal) KryoSafe.collect(merges).foreach(applyPiece)
      else {
        val arrived =
          (_: Int, partition: KryoSafe.Of[Vector[Piece]]) =>
            KryoSafe.open(partition).foreach(applyPiece)
        context.runJob(
          merges,
          (partition: Iterator[Piece]) => KryoSafe(partition.toVector),
          arrived)
      }
      // This is deliberately not in a finally block. After an interrupt the job may still be
      // running, and deleting its shuffle would stop the SparkContext.
      merges.cleanShuffleDependencies()
    }

  /** The weights that the next round starts from, joined into one vector. */
  private def next: Values = {
    val all = Values.zeros(count, Precision.Float)
    for (weightSlice <- slices)
      weightSlice.weights.copyTo(0, all, weightSlice.start, weightSlice.length)
    all
  }

  /** Adds each slice's part, times `factor`, to its place in `sums`, and returns `sums`. */
  private def added(sums: Values, parts: Seq[BFloat16Array], factor: Float): Values = {
    for ((part, start) <- parts.zip(layout.starts))
      part.addTo(sums.floats, start, 0, part.length, factor)
    sums
  }

  /** A slice of the checkpoint's vector `name`, or zeros if the fit is not resuming. */
  private def restored(name: String, start: Int, length: Int): BFloat16Array = {
    val array = new BFloat16Array(length)
    for (saved <- resumed if length > 0)
      array.put(0, saved.values(name).slice(start, length).floats)
    array
  }
}

private object SlicedDeltaAveraging {

  /** The slice number of the piece that carries a [[WorkerResult]] instead of a delta. */
  private val NotASlice: Int = -1

  /** The unit that is shuffled: one worker's delta for one slice, or the rest of its result. */
  private final case class Piece(slice: Int, worker: Int, content: Either[WorkerResult, SliceDelta])

  /** Averages the pieces of each slice, always in the order of the workers. */
  private def merged(pieces: Iterator[Piece], states: LayerStateMerge): Iterator[Piece] = {
    val bySlice = mutable.Map.empty[Int, List[Piece]].withDefaultValue(Nil)
    for (piece <- pieces) bySlice(piece.slice) ::= piece
    bySlice.keys.toVector.iterator.map { slice =>
      val contents = bySlice.remove(slice).get.sortBy(_.worker).map(_.content)
      val content =
        if (slice == NotASlice)
          Left(contents.collect { case Left(result) => result }.reduceLeft(_.merge(_, states)))
        else Right(SliceDelta.mean(contents.collect { case Right(delta) => delta }))
      Piece(slice, worker = 0, content)
    }
  }

  /**
   * Runs in a worker's task. It loads the broadcast slices, and returns a [[Piece]] for each.
   *
   * @param turn the round's random number, which decides who sends each slice's optimizer state
   */
  private final class Transport(
      start: IndexedSeq[BroadcastRef[WeightSlice]],
      layout: SliceLayout,
      turn: Long)
      extends WorkerTransport[Piece] {
    override def load(
        trainable: TrainableNetwork,
        solver: Option[TrainableNetwork#Updater]): Unit = {
      // Adam's first moment is not sent, and restarts from 0 in each round.
      solver.get.zeroAllButLastSlot()
      // Each executor fetches the slices in a different order, so that it gets most of them from
      // other executors rather than from the driver.
      Random.shuffle(start).foreach(_.value.load(trainable, solver.get))
    }

    override def results(
        worker: Int,
        outcome: WorkerResult,
        trainable: TrainableNetwork,
        solver: Option[TrainableNetwork#Updater]): Iterator[Piece] =
      Iterator(Piece(NotASlice, worker, Left(outcome))) ++ start.indices.iterator.map { slice =>
        val weightSlice = start(slice).value
        val optimizerState = solver.filter(_ =>
          layout.sendsOptimizerState(worker, slice, turn)).map(weightSlice.optimizerStateIn)
        Piece(
          slice,
          worker,
          Right(new SliceDelta(outcome.rows, weightSlice.deltaIn(trainable), optimizerState)))
      }
  }
}

package firesteel.train.rounds

import scala.collection.mutable
import scala.util.Random

import org.apache.spark.HashPartitioner
import org.apache.spark.rdd.RDD

import firesteel.nn.{Precision, Trainee}
import firesteel.nn.tensors.Values
import firesteel.task.{BroadcastRef, ClusterSettings, KryoSafe}
import firesteel.train.{Fit, OrderedMerge, RoundSizes}
import firesteel.train.checkpoint.Snapshot

/**
 * Workers send their changes in 16 bits, and executors merge them slice by slice. The driver takes
 * in one merged change, however many workers there are. Since it keeps the weights, a round's
 * lineage starts with that round.
 */
private[rounds] final class Slices(
    solver: MiniBatch,
    fit: Fit,
    sizes: RoundSizes,
    resumed: Option[Snapshot]) extends Exchange {
  import Slices._

  private val context = fit.progress.context
  private val count: Int = fit.problem.spec.plan.trained.length
  private val layout = new SliceLayout(count, sizes.workers, solver.rule)
  private val straightBytes: Long =
    OrderedMerge.straightBytes(new ClusterSettings(context.getConf).maxResultBytes)

  override val pace: Pace = Pace.scaled(solver.rule, sizes)

  private val slices: IndexedSeq[WeightSlice] = {
    val first = resumed.fold(fit.weights)(_.values("next"))
    fit.releaseWeights()
    layout.starts.map { start =>
      val length = layout.length.min(count - start)
      val memory = restored("lastSlot", start, if (solver.rule.slots == 0) 0 else length)
      new WeightSlice(start, first.slice(start, length).in(Precision.Float).copy, memory)
    }
  }

  /** How far each slice lies beyond the workers' mean. */
  private val leads: IndexedSeq[BFloat16Array] =
    slices.map(own => restored("lead", own.start, own.length))
  private var mean: Option[Values] = None

  override def weights: Values = {
    if (mean.isEmpty) mean = Some(added(next, leads, -1f))
    mean.get
  }

  override def addedTo(snapshot: Snapshot): Snapshot = {
    def floats(parts: Seq[BFloat16Array]): Values =
      added(Values.zeros(parts.map(_.length).sum, Precision.Float), parts, 1f)
    snapshot.add(
      "next",
      next).add("lead", floats(leads)).add("lastSlot", floats(slices.map(_.memory)))
  }

  override def run(job: RoundJob): Merged = {
    mean = None
    var outcome = Option.empty[Outcome]
    var isFinite = true
    def takeIn(piece: Piece): Unit = piece.content match {
      case Left(own) => outcome = Some(own)
      case Right(change) =>
        slices(piece.slice).advance(change, leads(piece.slice), pace.outerMomentum(job.round.steps))
        isFinite &&= slices(piece.slice).weights.allFinite
    }
    val start = slices.map(BroadcastRef(context, _))
    val link = new InSlices(start, layout, Permutation.seed(solver.seed, job.round.firstStep))
    try merge(job.tasks(link), layout.mergesBeside(job.rowBytes, straightBytes), job.states)(takeIn)
    finally start.foreach(_.destroy())
    Merged(outcome.get, outcome.get.tables.map(_.state), penalty = 0.0, isFinite)
  }

  private def merge(pieces: RDD[Piece], tasks: Int, states: StateMerge)(
      takeIn: Piece => Unit): Unit =
    if (tasks == 0) merged(KryoSafe.collect(pieces).iterator, states).foreach(takeIn)
    else {
      val merges = pieces
        .map(piece => piece.slice -> KryoSafe(piece))
        .partitionBy(new HashPartitioner(tasks))
        .mapPartitions(own => merged(own.map(pair => KryoSafe.open(pair._2)), states))
      // Tasks in the driver's JVM read the slices themselves, so those must wait for the job's end.
      if (context.isLocal) KryoSafe.collect(merges).foreach(takeIn)
      else {
        val arrived =
          (_: Int, own: KryoSafe.Of[Vector[Piece]]) => KryoSafe.open(own).foreach(takeIn)
        context.runJob(merges, (own: Iterator[Piece]) => KryoSafe(own.toVector), arrived)
      }
      // Not after an interrupt: the job may still run, and without its shuffle it would stop Spark.
      merges.cleanShuffleDependencies()
    }

  private def next: Values = {
    val all = Values.zeros(count, Precision.Float)
    for (own <- slices) own.weights.copyTo(0, all, own.start, own.length)
    all
  }

  private def added(sums: Values, parts: Seq[BFloat16Array], factor: Float): Values = {
    for ((part, start) <- parts.zip(layout.starts))
      part.addTo(sums.floats, start, 0, part.length, factor)
    sums
  }

  private def restored(name: String, start: Int, length: Int): BFloat16Array = {
    val halves = new BFloat16Array(length)
    for (saved <- resumed if length > 0)
      halves.put(0, saved.values(name).slice(start, length).floats)
    halves
  }
}

private object Slices {

  /** In place of a slice's number, for what is not dense. */
  private val Rest: Int = -1

  private final case class Piece(slice: Int, worker: Int, content: Either[Outcome, Change])

  /** One for each slice among them, merged in the workers' order. */
  private def merged(pieces: Iterator[Piece], states: StateMerge): Iterator[Piece] = {
    val bySlice = mutable.Map.empty[Int, List[Piece]].withDefaultValue(Nil)
    for (piece <- pieces) bySlice(piece.slice) ::= piece
    bySlice.keys.toVector.iterator.map { slice =>
      val contents = bySlice.remove(slice).get.sortBy(_.worker).map(_.content)
      val content =
        if (slice == Rest)
          Left(contents.collect { case Left(own) => own }.reduceLeft(_.merge(_, states)))
        else Right(Change.mean(contents.collect { case Right(own) => own }))
      Piece(slice, worker = 0, content)
    }
  }

  private final class InSlices(
      start: IndexedSeq[BroadcastRef[WeightSlice]],
      layout: SliceLayout,
      turn: Long)
      extends Link[Piece] {
    override def load(trainee: Trainee, solver: Option[Trainee#Updater]): Unit = {
      solver.get.forgetAllButLastSlot()
      // In orders of their own, executors get most slices from each other, and not from the driver.
      Random.shuffle(start).foreach(_.value.load(trainee, solver.get))
    }

    override def results(
        worker: Int,
        outcome: Outcome,
        trainee: Trainee,
        solver: Option[Trainee#Updater]): Iterator[Piece] =
      Iterator(Piece(Rest, worker, Left(outcome))) ++ start.indices.iterator.map { slice =>
        val own = start(slice).value
        val memory = solver.filter(_ => layout.sendsMemory(worker, slice, turn)).map(own.memoryIn)
        Piece(slice, worker, Right(new Change(outcome.rows, own.stepIn(trainee), memory)))
      }
  }
}

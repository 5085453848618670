package firesteel.train.rounds

import scala.reflect.ClassTag

import org.apache.spark.rdd.RDD

import firesteel.nn.plan.Table
import firesteel.nn.tensors.Values
import firesteel.task.{BroadcastRef, KryoSafe}
import firesteel.train._
import firesteel.train.checkpoint.Snapshot

/** The driver's side of training in rounds: broadcast, run one job, and take in its outcome. */
private[rounds] final class Rounds(solver: MiniBatch, fit: Fit, resumed: Option[Snapshot])
    extends Run {
  private val data = fit.data
  private val spec = fit.problem.spec
  private val context = data.blocks.context
  private val states = StateMerge(spec.plan)

  private val division = resumed.map(Division.from).getOrElse(Division.chosen(solver, fit))
  private val workers = division.sizes.workers
  private val synchronous = division.sizes.synchronous
  private val assignment =
    BatchAssignment(data.rows, workers, solver.batchSize, division.bandSteps, solver.seed)
  private val shards = new Shards(fit.rows, assignment, inMemory = admitted())

  private var standing = resumed.fold(Standing(0L, fit.state, 0.0, Double.NaN))(Standing.from)
  private val stores = spec.plan.trainedTables.map { table =>
    new TableStore(table, fit.tables(table.index), solver.rule.slots)
  }
  for (saved <- resumed; store <- stores) store.restore(saved)

  private val exchange: Exchange =
    if (division.inSlices) new Slices(solver, fit, division.sizes, resumed)
    else new Replicas(solver, fit, division.sizes, stores, resumed)

  private lazy val mixed: Shards = {
    fit.progress.info(
      s"${data.rows} rows, numWorkers $workers, stepsPerRound ${division.sizes.stepsPerRound}, " +
        s"${assignment.steps} steps an epoch")
    fit.progress.describing("mixing the rows")(shards.build())
    shards
  }

  /** A worker has the same rows in every epoch, so a round of a whole epoch need look only once. */
  private var rowsOfAnEpoch: Option[IndexedSeq[RowsRead.Ids]] = None

  override def finished: Boolean = standing.step >= assignment.steps.toLong * solver.maxIter
  override def epochs: Double = standing.step.toDouble / assignment.steps
  override def initialLoss: Double = standing.initialLoss
  override def weights: Values = exchange.weights
  override def state: Array[Double] = standing.state
  override def sizes: Option[RoundSizes] = Some(division.sizes)

  override def advance(): Option[Double] = {
    val stepsLeft = assignment.steps - (standing.step % assignment.steps).toInt
    val steps = division.sizes.stepsPerRound.min(stepsLeft)
    val round = new Round(fit.problem, assignment, standing.step, steps)
    val merged = run(round)
    val outcome = merged.outcome
    // The last step of a round can spoil the weights before any loss shows it.
    Divergence.check(
      if (merged.allFinite || outcome.loss.isInfinite) outcome.loss else Double.NaN,
      s"epoch ${round.epoch + 1}",
      "Lower stepSize, set maxGradNorm or warmupFraction, or scale the features and labels.")

    for ((store, rows) <- stores.zip(merged.tables)) store.put(rows)
    standing = after(round, merged)
    if (round.endsEpoch) Some(standing.epochLoss) else None
  }

  override def snapshot: Option[Snapshot] = {
    val dense = exchange.addedTo(standing.addedTo(division.addedTo(Snapshot())))
    Some(stores.foldLeft(dense)((saved, store) => store.addedTo(saved)))
  }

  override def close(): Unit = shards.close(mayBeInUse = fit.progress.wasInterrupted)

  /** Whether the heap has room for the shards too. */
  private def admitted(): Boolean = {
    val footprint = new RoundFootprint(spec, solver.rule, division, fit.isCheckpointed)
    val share = division.sizes.stepsPerRound.toDouble / assignment.steps / workers
    def inRound(table: Table): Long = math.ceil(share * data.idsFor(table, spec).toDouble).toLong
    val cached = fit.validation.fold(0L)(_.bytes)
    fit.capacity.admit(data, fit.validation, cached, Shard.bytesOf(data))(footprint(_, inRound))
  }

  private def run(round: Round): Merged = {
    val owned = mixed.of(round.bands)
    fit.progress.pass(data.rows * round.steps / assignment.steps) {
      val rows = rowsRead(round).map { ids =>
        stores.zip(ids).map { case (store, own) => store.take(own, withMemory = !synchronous) }
      }
      val tableRows = rows.map(BroadcastRef(context, _))
      val pace = if (synchronous) None else Some(exchange.pace)
      val startState = states.restarted(state)
      val job = new RoundJob(round, states) {
        override val rowBytes: Long = rows.flatten.map(_.bytes).sum

        override def tasks[A: ClassTag](link: Link[A]): RDD[A] = fit.cores.share(workers) { cores =>
          owned.mapPartitionsWithIndex(new Worker(
            this.round,
            solver,
            pace,
            data.meanWeights.inLoss,
            link,
            startState,
            tableRows,
            cores))
        }
      }
      try exchange.run(job)
      finally tableRows.foreach(_.destroy())
    }
  }

  /** For each worker; for none without trained tables. */
  private def rowsRead(round: Round): IndexedSeq[RowsRead.Ids] =
    if (stores.isEmpty) Vector.empty
    else {
      val ids = rowsOfAnEpoch.getOrElse {
        KryoSafe.collect(mixed.of(round.bands).mapPartitionsWithIndex(round.rowsRead))
      }
      if (round.steps == assignment.steps) rowsOfAnEpoch = Some(ids)
      ids
    }

  private def after(round: Round, merged: Merged): Standing = {
    val outcome = merged.outcome
    val epochState = if (round.startsEpoch) states.restarted(state) else state
    val earlierLoss = if (round.startsEpoch) 0.0 else standing.epochLoss
    val roundLoss = (outcome.loss + merged.penalty) * outcome.rows.toDouble / data.rows.toDouble
    Standing(
      standing.step + round.steps,
      states.following(epochState, outcome.state),
      earlierLoss + roundLoss,
      if (standing.step == 0) outcome.firstLoss + merged.penalty else standing.initialLoss)
  }
}

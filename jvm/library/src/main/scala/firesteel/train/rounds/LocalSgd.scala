package firesteel.train.rounds

import scala.reflect.ClassTag

import org.apache.spark.rdd.RDD

import firesteel.nn.plan.Table
import firesteel.nn.tensors.Values
import firesteel.task.{BroadcastRef, KryoSafe}
import firesteel.train._
import firesteel.train.checkpoint.Snapshot

/**
 * The driver's side of local SGD. In each round it broadcasts the weights and runs one Spark job,
 * in which every worker takes some optimizer steps on its own rows. It then averages the workers'
 * weights.
 *
 * A worker is one task of that job, and its rows are cached as [[Shards]]. If there are several
 * workers and a round is a single step, training is synchronous: they return gradients, and the
 * driver takes the step.
 */
private[rounds] final class LocalSgd(
    solver: MiniBatchSolver,
    fit: FitContext,
    resumed: Option[Snapshot])
    extends SolverRun {
  private val data = fit.data
  private val spec = fit.problem.spec
  private val context = data.blocks.context
  private val states = LayerStateMerge(spec.plan)

  private val roundPlan = resumed.map(RoundPlan.from).getOrElse(RoundPlan.chosen(solver, fit))
  private val workers = roundPlan.sizes.workers
  private val synchronous = roundPlan.sizes.synchronous
  private val assignment =
    BatchAssignment(data.rows, workers, solver.batchSize, roundPlan.bandSteps, solver.seed)
  private val shards = new Shards(fit.rows, assignment, inMemory = shardsFitInMemory())

  private var position =
    resumed.fold(TrainingPosition(0L, fit.state, 0.0, Double.NaN))(TrainingPosition.from)

  /** The trained embedding tables. They stay on the driver, and workers get only some rows. */
  private val stores = spec.plan.trainedTables.map { table =>
    new EmbeddingStore(table, fit.tables(table.index), solver.rule.slots)
  }
  for (saved <- resumed; store <- stores) store.restore(saved)

  private val averaging: ParameterAveraging =
    if (roundPlan.inSlices) new SlicedDeltaAveraging(solver, fit, roundPlan.sizes, resumed)
    else new FullWeightAveraging(solver, fit, roundPlan.sizes, stores, resumed)

  /** The shards, which are shuffled and cached on first use. */
  private lazy val shuffled: Shards = {
    fit.progress.info(
      s"${data.rows} rows, numWorkers $workers, stepsPerRound ${roundPlan.sizes.stepsPerRound}, " +
        s"${assignment.steps} steps an epoch")
    fit.progress.describing("mixing the rows")(shards.build())
    shards
  }

  /**
   * A worker has the same rows in every epoch. If a round is a whole epoch, the embedding ids that
   * it needs are therefore found once and kept here.
   */
  private var idsOfAnEpoch: Option[IndexedSeq[EmbeddingLookups.Ids]] = None

  override def finished: Boolean = position.step >= assignment.steps.toLong * solver.maxIter
  override def epochs: Double = position.step.toDouble / assignment.steps
  override def initialLoss: Double = position.initialLoss
  override def weights: Values = averaging.weights
  override def state: Array[Double] = position.state
  override def sizes: Option[RoundSizes] = Some(roundPlan.sizes)

  /**
   * Runs one round, which never crosses into the next epoch. If that ends an epoch, it returns the
   * loss of that epoch.
   */
  override def advance(): Option[Double] = {
    val stepsLeft = assignment.steps - (position.step % assignment.steps).toInt
    val steps = roundPlan.sizes.stepsPerRound.min(stepsLeft)
    val round = new Round(fit.problem, assignment, position.step, steps)
    val merged = run(round)
    val outcome = merged.outcome
    // The last step of a round can make the weights non-finite before any loss shows it.
    Divergence.check(
      if (merged.allFinite || outcome.loss.isInfinite) outcome.loss else Double.NaN,
      s"epoch ${round.epoch + 1}",
      "Lower stepSize, set maxGradNorm or warmupFraction, or scale the features and labels.")

    for ((store, rows) <- stores.zip(merged.tables)) store.put(rows)
    position = after(round, merged)
    if (round.endsEpoch) Some(position.epochLoss) else None
  }

  override def snapshot: Option[Snapshot] = {
    val dense = averaging.addedTo(position.addedTo(roundPlan.addedTo(Snapshot())))
    Some(stores.foldLeft(dense)((saved, store) => store.addedTo(saved)))
  }

  override def close(): Unit = shards.close(mayBeInUse = fit.progress.wasInterrupted)

  /** Throws if the fit lacks memory, and otherwise returns whether the shards fit on the heap too. */
  private def shardsFitInMemory(): Boolean = {
    val footprint = new RoundFootprint(spec, solver.rule, roundPlan, fit.isCheckpointed)
    // The fraction of all rows that one worker reads in one round.
    val share = roundPlan.sizes.stepsPerRound.toDouble / assignment.steps / workers
    def inRound(table: Table): Long = math.ceil(share * data.idsFor(table, spec).toDouble).toLong
    val cached = fit.validation.fold(0L)(_.bytes)
    fit.memoryCheck.requireRoom(data, fit.validation, cached, Shard.bytesOf(data))(footprint(
      _,
      inRound))
  }

  /** Broadcasts the embedding rows that each worker needs, and has `averaging` run the job. */
  private def run(round: Round): RoundResult = {
    val workerShards = shuffled.of(round.bands)
    fit.progress.pass(data.rows * round.steps / assignment.steps) {
      val rows = lookedUpIds(round).map { ids =>
        stores.zip(ids).map { case (store, tableIds) =>
          store.take(tableIds, withOptimizerState = !synchronous)
        }
      }
      val tableRows = rows.map(BroadcastRef(context, _))
      val stepScaling = if (synchronous) None else Some(averaging.stepScaling)
      val startState = states.restarted(state)
      val job = new RoundJob(round, states) {
        override val rowBytes: Long = rows.flatten.map(_.bytes).sum

        override def tasks[A: ClassTag](transport: WorkerTransport[A]): RDD[A] =
          fit.cores.share(workers) { cores =>
            workerShards.mapPartitionsWithIndex(new Worker(
              this.round,
              solver,
              stepScaling,
              data.meanWeights.inLoss,
              transport,
              startState,
              tableRows,
              cores))
          }
      }
      try averaging.run(job)
      finally tableRows.foreach(_.destroy())
    }
  }

  /** The embedding ids that each worker will look up. It is empty if no table is trained. */
  private def lookedUpIds(round: Round): IndexedSeq[EmbeddingLookups.Ids] =
    if (stores.isEmpty) Vector.empty
    else {
      val ids = idsOfAnEpoch.getOrElse {
        KryoSafe.collect(shuffled.of(round.bands).mapPartitionsWithIndex(round.lookedUpIds))
      }
      if (round.steps == assignment.steps) idsOfAnEpoch = Some(ids)
      ids
    }

  /** The progress of the fit once this round is done: its steps, layer state and losses. */
  private def after(round: Round, merged: RoundResult): TrainingPosition = {
    val outcome = merged.outcome
    val epochState = if (round.startsEpoch) states.restarted(state) else state
    val earlierLoss = if (round.startsEpoch) 0.0 else position.epochLoss
    val roundLoss = (outcome.loss + merged.penalty) * outcome.rows.toDouble / data.rows.toDouble
    TrainingPosition(
      position.step + round.steps,
      states.following(epochState, outcome.state),
      earlierLoss + roundLoss,
      if (position.step == 0) outcome.firstLoss + merged.penalty else position.initialLoss)
  }
}

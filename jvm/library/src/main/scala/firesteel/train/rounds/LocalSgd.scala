package firesteel.train.rounds

import firesteel.nn.tensors.{ValueStore, Values}
import firesteel.task.KryoSafe
import firesteel.train._
import firesteel.train.checkpoint.Snapshot
import firesteel.train.transfer.Shipment

/**
 * The driver's side of local SGD. In each round, every worker takes some optimizer steps on its own
 * rows, and then the workers' weights are averaged.
 *
 * A worker is one task of the round's job, and its rows are cached as [[Shards]]. If there are
 * several workers and a round is a single step, training is synchronous: they return gradients, and
 * the driver takes the step.
 *
 * A single worker has nothing to average, so its weights and optimizer state stay in its executor's
 * native memory. They come back only when the trainer wants them, and every few rounds. If the
 * executor has lost them, the rounds since then are repeated, and give the same bits.
 */
private[rounds] final class LocalSgd(
    solver: MiniBatchSolver,
    fit: FitContext,
    resumed: Option[Snapshot])
    extends SolverRun {
  private val data = fit.data
  private val spec = fit.problem.spec
  private val states = LayerStateMerge(spec.plan)

  private val roundPlan = resumed.map(RoundPlan.from).getOrElse(RoundPlan.chosen(solver, fit))
  private val workers = roundPlan.sizes.workers
  private val synchronous = roundPlan.sizes.synchronous
  private val assignment =
    BatchAssignment(data.rows, workers, solver.batchSize, roundPlan.bandSteps, solver.seed)
  private val shards = new Shards(fit.rows, assignment, fit.rowStorage)

  private var position =
    resumed.fold(TrainingPosition(0L, fit.state, 0.0, Double.NaN))(TrainingPosition.from)

  /** The trained embedding tables. They stay on the driver, and workers get only some rows. */
  private val stores = spec.plan.trainedTables.map { table =>
    new EmbeddingStore(table, fit.tables(table.index), solver.rule.slots, fit.scratch)
  }
  for (saved <- resumed; store <- stores) store.restore(saved)

  private val averaging: ParameterAveraging =
    if (roundPlan.inSlices) new SlicedDeltaAveraging(solver, fit, roundPlan.sizes, resumed)
    else new FullWeightAveraging(solver, fit, roundPlan.sizes, resumed)

  /** The shards, which are shuffled and cached on first use. */
  private lazy val shuffled: Shards = {
    fit.progress.info(
      s"${data.rows} rows, numWorkers $workers, stepsPerRound ${roundPlan.sizes.stepsPerRound}, " +
        s"${assignment.steps} steps an epoch")
    fit.progress.describing("mixing the rows")(shards.build())
    shards
  }

  /**
   * A worker has the same rows in every epoch, so the embedding rows of an epoch serve every round.
   * They are used if a round is an epoch, or if a single worker has room for them all.
   */
  private lazy val rowsOfEveryRound: Option[RowExchange] = {
    val isEpoch = stores.isEmpty || roundPlan.sizes.stepsPerRound >= assignment.steps
    if (!isEpoch && workers > 1) None
    else {
      val rows = rowsOf(new Round(fit.problem, assignment, firstStep = 0, assignment.steps))
      val fits = rows.bytesEach <= RoundPlan.maxRowBytes(spec, solver.rule.slots, workers)
      Some(rows).filter(_ => isEpoch || fits)
    }
  }

  /** The rounds whose weights only an executor has, each with the layer state that it began with. */
  private var unsaved: Vector[(Round, Array[Double])] = Vector.empty

  /** Each loss halves this, because on a busy cluster the weights would be lost again and again. */
  private var maxUnsaved: Int = LocalSgd.MaxUnsavedRounds

  override def finished: Boolean = position.step >= assignment.steps.toLong * solver.maxIter
  override def epochs: Double = position.step.toDouble / assignment.steps
  override def initialLoss: Double = position.initialLoss
  override def weights: ValueStore = averaging.weights
  override def state: Array[Double] = position.state
  override def sizes: Option[RoundSizes] = Some(roundPlan.sizes)

  /**
   * Runs one round, which never crosses into the next epoch. If that ends an epoch, it returns the
   * loss of that epoch.
   */
  override def advance(wanted: WeightsWanted): Option[Double] = {
    val stepsLeft = assignment.steps - (position.step % assignment.steps).toInt
    val steps = roundPlan.sizes.stepsPerRound.min(stepsLeft)
    val round = new Round(fit.problem, assignment, position.step, steps)
    val startState = states.restarted(state)
    val ready = shuffled
    val outcome = fit.progress.pass(data.rows * round.steps / assignment.steps) {
      run(ready, round, startState, mustReturnWeights(round, wanted)).getOrElse {
        val lost = unsaved :+ (round -> startState)
        fit.progress.info(s"repeating ${lost.length} rounds, whose weights an executor has lost")
        unsaved = Vector.empty
        maxUnsaved /= 2
        // Each returns its weights, so that the fit gets on even if no task ever finds any.
        lost.map { case (again, began) => run(ready, again, began, returnsWeights = true).get }.last
      }
    }
    Divergence.check(
      outcome.loss,
      s"epoch ${round.epoch + 1}",
      "Lower stepSize, set maxGradNorm or warmupFraction, or scale the features and labels.")
    position = after(round, outcome)
    if (round.endsEpoch) Some(position.epochLoss) else None
  }

  override def snapshot: Option[Snapshot] =
    if (unsaved.nonEmpty) None
    else {
      val dense = averaging.addedTo(position.addedTo(roundPlan.addedTo(Snapshot())))
      Some(stores.foldLeft(dense)((saved, store) => store.addedTo(saved)))
    }

  override def close(): Unit = shards.close(mayBeInUse = fit.progress.wasInterrupted)

  /** A network with a user's layer is never kept between tasks, so its weights cannot stay. */
  private def mustReturnWeights(round: Round, wanted: WeightsWanted): Boolean = {
    val canStay = workers == 1 && !spec.hasUserLayers && rowsOfEveryRound.nonEmpty
    val isLast = round.endsEpoch && round.epoch + 1 >= solver.maxIter
    !canStay || isLast || wanted.now || (round.endsEpoch && wanted.atEpochEnd) ||
    unsaved.length + 1 >= maxUnsaved
  }

  /**
   * Runs one round's job. The result's losses include the L2 penalty, and are NaN if a weight is no
   * longer finite. It is `None` if the executor did not have the weights that it was to go on from.
   */
  private def run(
      ready: Shards,
      round: Round,
      startState: Array[Double],
      returnsWeights: Boolean): Option[WorkerResult] = {
    val rows = rowsOfEveryRound.getOrElse(rowsOf(round))
    @volatile var outcome = Option.empty[WorkerResult]
    @volatile var isFinite = true
    def runFrom(sent: Option[Shipment]): Boolean = {
      val route = WeightRoute(sent, returnsWeights, averaging.transport(round), rows.transport)
      val scaling = if (synchronous) None else Some(averaging.stepScaling)
      val job = fit.cores.share(workers) { cores =>
        val worker =
          new Worker(round, solver, scaling, data.meanWeights.inLoss, route, startState, cores)
        val tasks = fit.problem.neededBy(ready.of(round.bands).mapPartitionsWithIndex(worker))
        sent.fold(tasks)(_.neededBy(tasks))
      }
      def bytes(ofRows: Long): Long =
        8L * startState.length + (if (returnsWeights) averaging.returnedBytes + ofRows else 0L)
      val reduction = fit.reduction(job, bytes(rows.bytesEach), bytes(rows.mergedBytes))
      reduction(WorkerUpdate.mean(states)) {
        case result: WorkerResult => outcome = Some(result)
        case slice: AveragedEmbeddingRows => if (!rows.receive(slice)) isFinite = false
        case slice => if (!averaging.receive(round, slice)) isFinite = false
      }
    }
    val isWhole =
      if (unsaved.nonEmpty) runFrom(None)
      else Shipment.during(fit.context, averaging.sent +: rows.sent)(sent => runFrom(Some(sent)))
    val result = outcome.filter(_ => isWhole).map { merged =>
      val penalty = if (returnsWeights) averaging.commit(round, merged, rows) else 0.0
      unsaved = if (returnsWeights) Vector.empty else unsaved :+ (round -> startState)
      // The last step of a round can make the weights non-finite before any loss shows it.
      val isSound = (isFinite && Values.of(merged.state).allFinite) || merged.loss.isInfinite
      merged.copy(
        loss = if (isSound) merged.loss + penalty else Double.NaN,
        firstLoss = merged.firstLoss + penalty)
    }
    if (rowsOfEveryRound.isEmpty) rows.close()
    result
  }

  /** The embedding rows that the workers will look up. Finding them takes a job. */
  private def rowsOf(round: Round): RowExchange = {
    val ids =
      if (stores.isEmpty) Vector.fill(workers)(Vector.empty[Array[Int]])
      else KryoSafe.collect(shuffled.of(round.bands).mapPartitionsWithIndex(round.lookedUpIds))
    new RowExchange(stores, ids, synchronous, fit.scratch)
  }

  /** The progress of the fit once this round is done: its steps, layer state and losses. */
  private def after(round: Round, outcome: WorkerResult): TrainingPosition = {
    val epochState = if (round.startsEpoch) states.restarted(state) else state
    val earlierLoss = if (round.startsEpoch) 0.0 else position.epochLoss
    TrainingPosition(
      position.step + round.steps,
      states.following(epochState, outcome.state),
      earlierLoss + outcome.loss * outcome.rows.toDouble / data.rows.toDouble,
      if (position.step == 0) outcome.firstLoss else position.initialLoss)
  }
}

private object LocalSgd {

  /** The most rounds that the loss of a single worker's executor can cost. */
  private val MaxUnsavedRounds: Int = 16
}

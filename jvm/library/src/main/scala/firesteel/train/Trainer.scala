package firesteel.train

import scala.collection.mutable

import firesteel.data.Blocks
import firesteel.nn.Precision
import firesteel.nn.io.NetworkWeights
import firesteel.nn.tensors.Values
import firesteel.objective.Objective
import firesteel.task.{IdleCores, NetworkSpec, KryoSafeBroadcast}
import firesteel.train.checkpoint.Checkpoints

/**
 * The result of a fit: the trained weights, and the history of training.
 *
 * @param bestEpoch the epoch that validated best, if there were validation rows
 * @param sizes the workers, and their steps between averagings, under a mini-batch solver
 */
private[firesteel] final case class TrainingResult(
    learned: NetworkWeights,
    initialLoss: Double,
    skippedRows: Long,
    epochs: Seq[Epoch] = Nil,
    bestEpoch: Option[Int] = None,
    sizes: Option[RoundSizes] = None)

/**
 * The training loop, for every network and every solver. It caches the rows, advances the solver,
 * validates, stops early, and saves and resumes checkpoints. An instance runs one fit.
 */
private[firesteel] final class Trainer(
    spec: NetworkSpec,
    objective: Objective,
    solver: Solver,
    validates: Boolean,
    patience: Int,
    checkpoints: Option[Checkpoints],
    progress: ProgressReporter,
    standardizer: Option[Standardizer] = None) {
  private val plan = spec.plan
  private val toClose = mutable.ArrayBuffer.empty[AutoCloseable]

  /** With no epochs, the fit only computes the loss of the initial weights. */
  private val onlyEvaluates = solver.maxIter == 0 && solver.miniBatch

  require(
    plan.trained.length > 0 || plan.trainedTables.nonEmpty || solver.maxIter == 0,
    "The network has no weights to train. Freeze less of it, or set maxIter to 0.")
  if (solver.maxIter > 0) solver.check(plan)

  /**
   * Runs the fit. `initial` is evaluated only after the memory check has passed, so the precision
   * of its weights outside embedding tables is passed separately, as `initialPrecision`.
   */
  def fit(
      rows: => CachedRows.Rows,
      initial: => NetworkWeights,
      initialPrecision: Precision): TrainingResult =
    try {
      val model =
        new ModelFootprint(spec, initialPrecision, !onlyEvaluates, validates && !onlyEvaluates)
      val memoryCheck = closeAtEnd(new MemoryCheck(progress.context, spec, model))
      memoryCheck.requireRoom(if (onlyEvaluates) scoringFootprint
      else solver.minimumFootprint(spec))
      val checkpointer = checkpoints.map(new Checkpointer(_, spec, solver.maxIter))
      val isResumed = checkpointer.exists(_.saved.nonEmpty)
      val (fit, start) =
        prepared(rows, checkpointer.flatMap(_.start).getOrElse(initial), isResumed, memoryCheck)
      val cached = fit.rows
      val heldOut = fit.validation

      if (onlyEvaluates) {
        val scores = progress.describing("scoring") {
          memoryCheck.requireRoom(fit.data, Some(fit.data), fit.data.bytes)(_ => scoringFootprint)
          new Evaluation(fit, fit.data)(fit.weights, fit.state)
        }
        TrainingResult(start, scores.loss, cached.skipped.rows)
      } else {
        checkpointer.foreach(_.begin(fit, fit.data +: heldOut.toSeq, fit.problem.frozenWeights))
        val run = progress.describing("sizing the fit") {
          closeAtEnd(solver.start(fit, checkpointer.flatMap(_.saved)))
        }
        val history = train(fit, run, checkpointer, heldOut.map(new Evaluation(fit, _)))
        val trainedWeights =
          history.best.getOrElse(NetworkWeights(run.result, run.state, trainedTables(fit)))
        TrainingResult(
          cached.scaling.fold(withFrozen(start.copy(tables = fit.tables), trainedWeights)),
          cached.scaling.trainingLoss(run.initialLoss),
          cached.skipped.rows,
          history.epochs,
          history.bestEpoch,
          run.sizes)
      }
    } finally close(toClose.toList)

  /**
   * Caches the rows and broadcasts the frozen weights. It also returns the part of `start` that the
   * finished model will need, so that the rest can be garbage collected.
   */
  private def prepared(
      rows: => CachedRows.Rows,
      start: NetworkWeights,
      isResumed: Boolean,
      memoryCheck: MemoryCheck): (FitContext, NetworkWeights) = {
    val cores = closeAtEnd(new IdleCores(progress.context, spec))
    val cached = progress.describing("caching the rows")(cache(rows))
    if (!isResumed) cached.scaling.unfold(start)
    val tables = start.tables.map(_.in(spec.precision))
    val fit = new FitContext(
      problem(cached.scaling, plan.frozen.pack(start.weights).in(spec.precision), tables),
      cached,
      if (validates) Some(cached.validation) else None,
      checkpoints.nonEmpty,
      plan.trained.pack(start.weights),
      start.state,
      tables,
      cores,
      memoryCheck,
      progress)
    val isReplaced = plan.frozen.length == 0 && !onlyEvaluates
    (fit, if (isReplaced) start.copy(weights = Values.zeros(0, spec.precision)) else start)
  }

  private def train(
      fit: FitContext,
      run: SolverRun,
      checkpointer: Option[Checkpointer],
      validation: Option[Evaluation]): History = {
    var history = checkpointer.flatMap(_.saved).fold(History())(History.from)
      .copy(prefersLater = objective.hasNoisyValidation)
    checkpointer.foreach(_.forget())
    def shouldStop: Boolean = run.finished || history.outOfPatience(patience)
    while (!shouldStop) {
      val ended = run.advance()
      for (loss <- ended) {
        val scores = progress.describing("validating")(validation.map(_(run.weights, run.state)))
        val scaling = fit.rows.scaling
        val epoch = progress.measure(
          history.epochs.length + 1,
          scaling.trainingLoss(loss),
          scores.map(scaling.validation))
        history =
          history.add(epoch, NetworkWeights(run.weights, run.state, trainedTables(fit).map(_.copy)))
      }
      val isRequired = shouldStop || (ended.nonEmpty && solver.miniBatch)
      checkpointer.foreach(_.saveIfDue(run, history, isRequired))
      progress.advanced(run.epochs)
      if (ended.nonEmpty) progress.ended(history)
    }
    for (best <- history.bestEpoch) {
      progress.info(s"keeping the weights of ${progress.unit} $best, which validated best")
    }
    history
  }

  private def cache(rows: CachedRows.Rows): CachedRows = {
    // Mini-batch solvers shuffle the blocks into a second copy. Small blocks let that spill to disk
    // with little memory.
    val blockBytes = if (solver.miniBatch) 2L << 20 else Blocks.MaxHeapBytes
    val cached = closeAtEnd(new CachedRows(rows, spec, objective, blockBytes, standardizer))
    cached.training
    val skipped = cached.skipped
    if (skipped.rows > 0) {
      progress.warn(
        s"skipped ${skipped.rows} invalid rows, the first for this cause: ${skipped.firstCause}")
    }
    if (validates) cached.validation
    cached
  }

  private def problem(
      scaling: Scaling,
      frozenWeights: Values,
      tables: IndexedSeq[Values]): TrainingProblem = {
    val frozenTables =
      plan.graph.tables.filter(_.frozen).map(table => table.index -> tables(table.index))
    val broadcast =
      KryoSafeBroadcast.from(progress.context, FrozenWeights(frozenWeights, frozenTables.toMap))
    closeAtEnd(new TrainingProblem(spec, scaling.objective, broadcast))
  }

  private def trainedTables(fit: FitContext): IndexedSeq[Values] =
    plan.trainedTables.map(table => fit.tables(table.index))

  /** The complete model: the trained weights, with the frozen ones from `start`. */
  private def withFrozen(start: NetworkWeights, trained: NetworkWeights): NetworkWeights = {
    val tables = plan.graph.tables.map { table =>
      if (table.frozen) start.tables(table.index)
      else trained.tables(plan.trainedTables.indexOf(table))
    }
    val weights = if (plan.frozen.length == 0) trained.weights
    else plan.trained.replaced(start.weights, trained.weights)
    NetworkWeights(weights, trained.state, tables)
  }

  private def scoringFootprint: Footprint =
    Footprint(0, plan.trained.length.toLong * spec.precision.bytes, ResultSizes(1, 0))

  private def closeAtEnd[R <: AutoCloseable](resource: R): R = {
    toClose += resource
    resource
  }

  /** Closes the resources in reverse order, and goes on even if one of them throws. */
  private def close(resources: List[AutoCloseable]): Unit =
    if (resources.nonEmpty) {
      try close(resources.tail)
      finally resources.head.close()
    }
}

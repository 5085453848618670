package firesteel.train

import scala.collection.mutable

import org.apache.spark.storage.StorageLevel

import firesteel.data.Blocks
import firesteel.nn.io.NetworkWeights
import firesteel.nn.tensors.Values
import firesteel.objective.Objective
import firesteel.task.{IdleCores, NetworkSpec}
import firesteel.train.checkpoint.Checkpoints
import firesteel.train.transfer.Scratch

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
   * Runs the fit. `initial` is evaluated only after the memory check has passed. Its arrays are the
   * driver's one copy of the model, so they are overwritten with the trained weights.
   */
  def fit(rows: => CachedRows.Rows, initial: => NetworkWeights): TrainingResult =
    try {
      val training = Some(solver).filterNot(_ => onlyEvaluates)
      val memory = closeAtEnd(new MemoryCheck(progress.context, spec, training))
      memory.requireRoom()
      val checkpointer =
        checkpoints.map(at => closeAtEnd(new Checkpointer(at, spec, solver.maxIter)))
      val resumed = checkpointer.flatMap(_.start)
      val model = resumed.getOrElse(initial).in(spec.precision)
      val fit = prepared(rows, model, resumed.nonEmpty, memory)
      val cached = fit.rows

      if (onlyEvaluates) {
        val scores =
          progress.describing("scoring")(new Evaluation(fit, fit.data)(fit.weights, fit.state))
        TrainingResult(model, scores.loss, cached.skipped.rows)
      } else {
        val heldOut = if (validates) Some(cached.validation) else None
        checkpointer.foreach(_.begin(fit, fit.data +: heldOut.toSeq, plan.frozen.of(model.weights)))
        val run = progress.describing("sizing the fit") {
          closeAtEnd(solver.start(fit, checkpointer.flatMap(_.saved)))
        }
        val history = train(fit, run, checkpointer, heldOut.map(new Evaluation(fit, _)))
        val trained = history.best.getOrElse(TrainedWeights(run.result, run.state, Vector.empty))
        fit.weights.write(0, trained.dense)
        for ((table, best) <- trainedTables(fit).zip(trained.tables)) table.write(0, best)
        TrainingResult(
          cached.scaling.fold(model.copy(state = trained.state)),
          cached.scaling.trainingLoss(run.initialLoss),
          cached.skipped.rows,
          history.epochs,
          history.bestEpoch,
          run.sizes)
      }
    } finally close(toClose.toList)

  /** Caches the rows, and sends the frozen weights to the executors. */
  private def prepared(
      rows: => CachedRows.Rows,
      model: NetworkWeights,
      isResumed: Boolean,
      memory: MemoryCheck): FitContext = {
    val cores = closeAtEnd(new IdleCores(progress.context, spec))
    val cached = progress.describing("caching the rows")(cache(rows, memory.rowStorage))
    if (!isResumed) cached.scaling.unfold(model)
    val problem = TrainingProblem(progress.context, spec, cached.scaling.objective, model)
    toClose += (() => problem.close(mayBeInUse = progress.wasInterrupted))
    new FitContext(
      problem,
      cached,
      plan.trained.of(model.weights),
      model.state,
      model.tables,
      cores,
      closeAtEnd(new Scratch(memory.spareBytes)),
      memory.rowStorage,
      progress)
  }

  private def train(
      fit: FitContext,
      run: SolverRun,
      checkpointer: Option[Checkpointer],
      validation: Option[Evaluation]): History = {
    var history = checkpointer.flatMap(_.saved).fold(History())(History.from(_, fit.scratch))
      .copy(prefersLater = objective.hasNoisyValidation)
    checkpointer.foreach(_.forget())
    def shouldStop: Boolean = run.finished || history.outOfPatience(patience)
    def newBest: TrainedWeights = {
      history.best.foreach(_.free(fit.scratch))
      TrainedWeights(run.weights, run.state, trainedTables(fit)).copiedTo(fit.scratch)
    }
    while (!shouldStop) {
      val ended = run.advance(
        WeightsWanted(checkpointer.exists(_.isDue), validation.nonEmpty || checkpointer.nonEmpty))
      for (loss <- ended) {
        val scores = progress.describing("validating")(validation.map(_(run.weights, run.state)))
        val scaling = fit.rows.scaling
        val epoch = progress.measure(
          history.epochs.length + 1,
          scaling.trainingLoss(loss),
          scores.map(scaling.validation))
        history = history.add(epoch, newBest)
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

  private def cache(rows: CachedRows.Rows, storage: StorageLevel): CachedRows = {
    // Mini-batch solvers shuffle the blocks into a second copy. Small blocks let that spill to disk
    // with little memory.
    val blockBytes = if (solver.miniBatch) 2L << 20 else Blocks.MaxHeapBytes
    val cached =
      closeAtEnd(new CachedRows(rows, spec, objective, blockBytes, storage, standardizer))
    cached.training
    val skipped = cached.skipped
    if (skipped.rows > 0) {
      progress.warn(
        s"skipped ${skipped.rows} invalid rows, the first for this cause: ${skipped.firstCause}")
    }
    if (validates) cached.validation
    cached
  }

  private def trainedTables(fit: FitContext): IndexedSeq[Values] =
    plan.trainedTables.map(table => fit.tables(table.index))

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

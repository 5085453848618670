package firesteel.train

import scala.collection.mutable

import firesteel.data.Blocks
import firesteel.nn.Precision
import firesteel.nn.io.Learned
import firesteel.nn.tensors.Values
import firesteel.objective.Objective
import firesteel.task.{IdleCores, NetworkSpec, Shipped}
import firesteel.train.checkpoint.Checkpoints

/** What a fit made, and how it went. */
private[firesteel] final case class Solution(
    learned: Learned,
    initialLoss: Double,
    skippedRows: Long,
    epochs: Seq[Epoch] = Nil,
    bestEpoch: Option[Int] = None,
    sizes: Option[RoundSizes] = None)

/**
 * Fits any network with any solver: it caches, validates, stops early, saves and resumes. Use it
 * once.
 */
private[firesteel] final class Trainer(
    spec: NetworkSpec,
    objective: Objective,
    solver: Solver,
    validates: Boolean,
    patience: Int,
    checkpoints: Option[Checkpoints],
    progress: Progress,
    standardizer: Option[Standardizer] = None) {
  private val plan = spec.plan
  private val owned = mutable.ArrayBuffer.empty[AutoCloseable]
  private val onlyScores = solver.maxIter == 0 && solver.miniBatch

  require(
    plan.trained.length > 0 || plan.trainedTables.nonEmpty || solver.maxIter == 0,
    "The network has no weights to train. Freeze less of it, or set maxIter to 0.")
  if (solver.maxIter > 0) solver.check(plan)

  /** `initialPrecision` is that of `initial`'s dense weights, which are made only if they fit. */
  def fit(rows: => CachedRows.Rows, initial: => Learned, initialPrecision: Precision): Solution =
    try {
      val model = new ModelFootprint(spec, initialPrecision, !onlyScores, validates && !onlyScores)
      val capacity = own(new Capacity(progress.context, spec, model))
      capacity.admit(if (onlyScores) scoringFootprint else solver.leastFootprint(spec))
      val resumption = checkpoints.map(new Resumption(_, spec, solver.maxIter))
      val isResumed = resumption.exists(_.saved.nonEmpty)
      val (fit, start) =
        prepared(rows, resumption.flatMap(_.start).getOrElse(initial), isResumed, capacity)
      val cached = fit.rows
      val heldOut = fit.validation

      if (onlyScores) {
        val scores = progress.describing("scoring") {
          capacity.admit(fit.data, Some(fit.data), fit.data.bytes)(_ => scoringFootprint)
          new Evaluation(fit, fit.data)(fit.weights, fit.state)
        }
        Solution(start, scores.loss, cached.skipped.rows)
      } else {
        resumption.foreach(_.begin(fit, fit.data +: heldOut.toSeq, fit.problem.frozenWeights))
        val run = progress.describing("sizing the fit") {
          own(solver.start(fit, resumption.flatMap(_.saved)))
        }
        val history = train(fit, run, resumption, heldOut.map(new Evaluation(fit, _)))
        val kept = history.best.getOrElse(Learned(run.result, run.state, trainedTables(fit)))
        Solution(
          cached.scaling.fold(whole(start.copy(tables = fit.tables), kept)),
          cached.scaling.trainingLoss(run.initialLoss),
          cached.skipped.rows,
          history.epochs,
          history.bestEpoch,
          run.sizes)
      }
    } finally close(owned.toList)

  /** The fit, and as much of `start` as the model will need. */
  private def prepared(
      rows: => CachedRows.Rows,
      start: Learned,
      isResumed: Boolean,
      capacity: Capacity): (Fit, Learned) = {
    val cores = own(new IdleCores(progress.context, spec))
    val cached = progress.describing("caching the rows")(cache(rows))
    if (!isResumed) cached.scaling.unfold(start)
    val tables = start.tables.map(_.in(spec.precision))
    val fit = new Fit(
      problem(cached.scaling, plan.frozen.pack(start.weights).in(spec.precision), tables),
      cached,
      if (validates) Some(cached.validation) else None,
      checkpoints.nonEmpty,
      plan.trained.pack(start.weights),
      start.state,
      tables,
      cores,
      capacity,
      progress)
    val isReplaced = plan.frozen.length == 0 && !onlyScores
    (fit, if (isReplaced) start.copy(weights = Values.zeros(0, spec.precision)) else start)
  }

  private def train(
      fit: Fit,
      run: Run,
      resumption: Option[Resumption],
      validation: Option[Evaluation]): History = {
    var history = resumption.flatMap(_.saved).fold(History())(History.from)
      .copy(prefersLater = objective.hasNoisyValidation)
    resumption.foreach(_.forget())
    def over: Boolean = run.finished || history.outOfPatience(patience)
    while (!over) {
      val ended = run.advance()
      for (loss <- ended) {
        val scores = progress.describing("validating")(validation.map(_(run.weights, run.state)))
        val scaling = fit.rows.scaling
        val epoch = progress.measure(
          history.epochs.length + 1,
          scaling.trainingLoss(loss),
          scores.map(scaling.validation))
        history =
          history.add(epoch, Learned(run.weights, run.state, trainedTables(fit).map(_.copy)))
      }
      val urgent = over || (ended.nonEmpty && solver.miniBatch)
      resumption.foreach(_.offer(run, history, urgent))
      progress.advanced(run.epochs)
      if (ended.nonEmpty) progress.ended(history)
    }
    for (best <- history.bestEpoch) {
      progress.info(s"keeping the weights of ${progress.unit} $best, which validated best")
    }
    history
  }

  private def cache(rows: CachedRows.Rows): CachedRows = {
    // Mixing copies the blocks again. Small ones spill with little memory.
    val blockBytes = if (solver.miniBatch) 2L << 20 else Blocks.MaxHeapBytes
    val cached = own(new CachedRows(rows, spec, objective, blockBytes, standardizer))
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
      tables: IndexedSeq[Values]): Problem = {
    val frozenTables = plan.graph.tables.filter(_.frozen).map(own => own.index -> tables(own.index))
    val shipped = Shipped.from(progress.context, Frozen(frozenWeights, frozenTables.toMap))
    own(new Problem(spec, scaling.objective, shipped))
  }

  private def trainedTables(fit: Fit): IndexedSeq[Values] =
    plan.trainedTables.map(table => fit.tables(table.index))

  /** `start`, with what has been trained in its place. */
  private def whole(start: Learned, trained: Learned): Learned = {
    val tables = plan.graph.tables.map { table =>
      if (table.frozen) start.tables(table.index)
      else trained.tables(plan.trainedTables.indexOf(table))
    }
    val weights = if (plan.frozen.length == 0) trained.weights
    else plan.trained.replaced(start.weights, trained.weights)
    Learned(weights, trained.state, tables)
  }

  private def scoringFootprint: Footprint =
    Footprint(0, plan.trained.length.toLong * spec.precision.bytes, ResultSizes(1, 0))

  private def own[R <: AutoCloseable](resource: R): R = {
    owned += resource
    resource
  }

  /** The last first, and each whether or not another fails. */
  private def close(resources: List[AutoCloseable]): Unit =
    if (resources.nonEmpty) {
      try close(resources.tail)
      finally resources.head.close()
    }
}

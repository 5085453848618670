package firesteel.train.fullbatch

import breeze.linalg.DenseVector
import breeze.optimize._
import breeze.util.LazyLogger
import org.slf4j.helpers.NOPLogger

import firesteel.nn.tensors.Values
import firesteel.train.{Divergence, FitContext, SolverRun}
import firesteel.train.checkpoint.Snapshot
import firesteel.train.fullbatch.VectorLoops.{dot, moved, norm}

/**
 * Runs Breeze's L-BFGS, which Spark uses too, one iteration at a time. The vector arithmetic is
 * replaced by faster loops that compute the same steps.
 */
private[fullbatch] final class Lbfgs(
    settings: FullBatch.LbfgsSolver,
    objective: DiffFunction[DenseVector[Double]],
    fit: FitContext,
    resumed: Option[Snapshot])
    extends SolverRun {
  private type Vector = DenseVector[Double]

  private val method: LBFGS[Vector] =
    new LBFGS[Vector](settings.maxIter, Lbfgs.Corrections, settings.tol) {
      private val loops = new TwoLoopRecursion

      // Breeze logs an error for each failed line search, although that is how most fits in float
      // precision normally end.
      override protected def logger: LazyLogger = Lbfgs.Silent

      override protected def chooseDescentDirection(
          state: State,
          function: DiffFunction[Vector]): Vector = {
        val LBFGS.ApproximateInverseHessian(_, steps, changes) = state.history
        DenseVector(loops.direction(state.grad.data, steps.map(_.data), changes.map(_.data)))
      }

      override protected def takeStep(state: State, direction: Vector, size: Double): Vector =
        DenseVector(moved(state.x.data, size, direction.data))

      override protected def updateHistory(
          point: Vector,
          gradient: Vector,
          loss: Double,
          function: DiffFunction[Vector],
          before: State): History = before.history.updated(
        DenseVector(moved(point.data, -1, before.x.data)),
        DenseVector(moved(gradient.data, -1, before.grad.data)))

      /**
       * Breeze's strong Wolfe line search. Its own version builds each trial point twice, and
       * evaluates the starting point again.
       */
      override protected def determineStepSize(
          state: State,
          function: DiffFunction[Vector],
          direction: Vector): Double = {
        val line: DiffFunction[Double] = { size =>
          val (loss, gradient) =
            if (size == 0) (state.value, state.grad)
            else function.calculate(takeStep(state, direction, size))
          (loss, dot(gradient.data, direction.data))
        }
        if (!state.searchFailed) predictedDecrease = -dot(state.grad.data, direction.data)
        val first = if (state.iter == 0) 1 / norm(direction.data) else 1.0
        val size = new StrongWolfeLineSearch(
          Lbfgs.LineSearchAttempts,
          Lbfgs.LineSearchAttempts).minimize(line, first)
        if (size * norm(state.grad.data) < Lbfgs.MinStep)
          throw new StepSizeUnderflow
        size
      }
    }
  private val function = new CachedDiffFunction(objective)

  /** The loss at the start, and after each step that was taken. */
  private var losses: Array[Double] = resumed.fold(Array.emptyDoubleArray)(_.doubles("losses"))
  private var latest: Option[method.State] = resumed.map(restore)

  /** Whether the latest `advance` took no step, because its line search failed. */
  private var retrying: Boolean = false

  /** The decrease in loss that the gradient predicted for the latest quasi-Newton step. */
  private var predictedDecrease: Double = Double.PositiveInfinity
  private lazy val states: Iterator[method.State] = latest match {
    case Some(state) => method.infiniteIterations(function, state).drop(1)
    case None => method.iterations(function, DenseVector(fit.weights.toDoubles))
  }

  /**
   * Why the optimisation ended, if it has. The check reads the whole gradient, so its result is
   * kept.
   */
  private var reason: Option[FirstOrderMinimizer.ConvergenceReason] = check()

  private def check(): Option[FirstOrderMinimizer.ConvergenceReason] =
    latest.flatMap(state => method.convergenceCheck(state, state.convergenceInfo))

  override def finished: Boolean = reason.nonEmpty
  override def epochs: Double = latest.fold(0)(_.iter).toDouble
  override def initialLoss: Double = losses.head

  override def advance(): Option[Double] = {
    val state = states.next()
    val first = latest.isEmpty
    Divergence.check(
      state.value,
      s"iteration ${state.iter}",
      "Scale the features, and check the initial weights.")
    retrying = latest.exists(_.iter == state.iter)
    if (!retrying) losses :+= state.value
    latest = Some(state)
    reason = check()
    val isRoundingLimited =
      predictedDecrease <= Lbfgs.RoundingTolerance * state.value.abs.max(Lbfgs.MinLoss)
    if (reason.contains(FirstOrderMinimizer.SearchFailed) && !isRoundingLimited) {
      val loss = fit.rows.scaling.trainingLoss(state.value)
      fit.progress.warn(
        s"L-BFGS gave up after ${state.iter} of ${settings.maxIter} iterations, at loss $loss: " +
          "two line searches in a row found no lower loss, though the gradient promises one. Scale " +
          "the features, or set precision to double.")
    }
    if (first) None else Some(state.value)
  }

  override def weights: Values = Values.of(latest.get.x.toArray)
  override def state: Array[Double] = fit.state

  /**
   * There is no snapshot between two attempts at a line search, because Breeze counts the attempts
   * in a variable that cannot be restored.
   */
  override def snapshot: Option[Snapshot] = if (retrying && !finished) None else latest.map(saved)

  private def saved(state: method.State): Snapshot = {
    // These two fields are private in Breeze, but the case class's pattern exposes them.
    val LBFGS.ApproximateInverseHessian(_, steps, changes) = state.history
    Snapshot()
      .add("point", state.x.toArray)
      .add("gradient", state.grad.toArray)
      .add("losses", losses)
      .add("searchFailed", if (state.searchFailed) 1.0 else 0.0)
      .addSeries("step", steps.map(step => Values.of(step.data)))
      .addSeries("gradientChange", changes.map(change => Values.of(change.data)))
  }

  private def restore(saved: Snapshot): method.State = {
    def series(name: String): IndexedSeq[Vector] =
      saved.series(name).map(values => DenseVector(values.toDoubles))
    val point = DenseVector(saved.doubles("point"))
    val gradient = DenseVector(saved.doubles("gradient"))
    val state: method.State = FirstOrderMinimizer.State(
      point,
      losses.last,
      gradient,
      losses.last,
      gradient,
      losses.length - 1,
      losses.head,
      LBFGS.ApproximateInverseHessian(Lbfgs.Corrections, series("step"), series("gradientChange")),
      method.convergenceCheck.initialInfo,
      searchFailed = saved.number("searchFailed") > 0)
    // The convergence check remembers only recent losses, so replaying them restores it.
    state.copy(convergenceInfo = losses.tail.foldLeft(state.convergenceInfo) { (info, loss) =>
      method.convergenceCheck.update(point, gradient, loss, state, info)
    })
  }
}

private object Lbfgs {

  /** The number of past steps that approximate the inverse Hessian, as in Spark. */
  val Corrections: Int = 10

  /**
   * A line search that fails when the predicted decrease is below this fraction of the loss has
   * only run into rounding error. That is convergence, and needs no warning.
   */
  private val RoundingTolerance: Double = 1e-4

  /** A lower loss counts as this much, so that the tolerance does not vanish near zero. */
  private val MinLoss: Double = 0.01

  private val Silent: LazyLogger = new LazyLogger(NOPLogger.NOP_LOGGER)

  /** Breeze's limit on a line search's attempts at bracketing, and on those at zooming. */
  private val LineSearchAttempts: Int = 10

  /** Breeze's limit on the smallest step. */
  private val MinStep: Double = 1e-10
}

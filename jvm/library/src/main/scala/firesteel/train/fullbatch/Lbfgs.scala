package firesteel.train.fullbatch

import breeze.linalg.{DenseVector, norm}
import breeze.optimize._
import breeze.util.LazyLogger
import org.slf4j.helpers.NOPLogger

import firesteel.nn.tensors.Values
import firesteel.train.{Divergence, Fit, Run}
import firesteel.train.checkpoint.Snapshot

/** Breeze's L-BFGS, an iteration at a time, with a quicker way to its directions. */
private[fullbatch] final class Lbfgs(
    settings: FullBatch.QuasiNewton,
    objective: DiffFunction[DenseVector[Double]],
    fit: Fit,
    resumed: Option[Snapshot])
    extends Run {
  private type Vector = DenseVector[Double]

  private val method: LBFGS[Vector] =
    new LBFGS[Vector](settings.maxIter, Lbfgs.Corrections, settings.tol) {
      private val loops = new TwoLoops

      // Breeze logs an error for each failed search, though that is how most fits in float end.
      override protected def logger: LazyLogger = Lbfgs.Silent

      override protected def chooseDescentDirection(
          state: State,
          function: DiffFunction[Vector]): Vector = {
        val LBFGS.ApproximateInverseHessian(_, steps, changes) = state.history
        DenseVector(loops.direction(state.grad.data, steps.map(_.data), changes.map(_.data)))
      }

      override protected def takeStep(state: State, direction: Vector, size: Double): Vector =
        DenseVector(TwoLoops.moved(state.x.data, size, direction.data))

      /** Breeze's search, which would make each point twice, and ask again for the first. */
      override protected def determineStepSize(
          state: State,
          function: DiffFunction[Vector],
          direction: Vector): Double = {
        val line: DiffFunction[Double] = { size =>
          val (loss, gradient) =
            if (size == 0) (state.value, state.grad)
            else function.calculate(takeStep(state, direction, size))
          (loss, gradient.dot(direction))
        }
        if (!state.searchFailed) promisedGain = -state.grad.dot(direction)
        val first = if (state.iter == 0) 1 / norm(direction) else 1.0
        val size = new StrongWolfeLineSearch(Lbfgs.Tries, Lbfgs.Tries).minimize(line, first)
        if (size * math.sqrt(state.grad.dot(state.grad)) < Lbfgs.LeastStep)
          throw new StepSizeUnderflow
        size
      }
    }
  private val function = new CachedDiffFunction(objective)

  /** The loss at the start and after each step that was taken. */
  private var losses: Array[Double] = resumed.fold(Array.emptyDoubleArray)(_.doubles("losses"))
  private var latest: Option[method.State] = resumed.map(restore)
  private var retrying: Boolean = false

  /** By how much the slope says that the last quasi-Newton step should have lowered the loss. */
  private var promisedGain: Double = Double.PositiveInfinity
  private lazy val states: Iterator[method.State] = latest match {
    case Some(state) => method.infiniteIterations(function, state).drop(1)
    case None => method.iterations(function, DenseVector(fit.weights.toDoubles))
  }

  /** Why it ended. The check reads the whole gradient, so it is made once for each state. */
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
    val isAtFloor = promisedGain <= Lbfgs.Rounding * state.value.abs.max(Lbfgs.LeastLoss)
    if (reason.contains(FirstOrderMinimizer.SearchFailed) && !isAtFloor) {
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

  /** None between two tries of a line search, which Breeze counts where it cannot be restored. */
  override def snapshot: Option[Snapshot] = if (retrying && !finished) None else latest.map(saved)

  private def saved(state: method.State): Snapshot = {
    // Breeze keeps the two series private, apart from the case class's own pattern.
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
    // The check remembers recent losses, and nothing else.
    state.copy(convergenceInfo = losses.tail.foldLeft(state.convergenceInfo) { (info, loss) =>
      method.convergenceCheck.update(point, gradient, loss, state, info)
    })
  }
}

private object Lbfgs {
  val Corrections: Int = 10

  /** A search that fails for a gain below this share of the loss has met rounding, and converged. */
  private val Rounding: Double = 1e-4
  private val LeastLoss: Double = 0.01

  private val Silent: LazyLogger = new LazyLogger(NOPLogger.NOP_LOGGER)

  /**
   * Breeze's limits on a line search: for widening and for narrowing, and on the step that it
   * finds.
   */
  private val Tries: Int = 10
  private val LeastStep: Double = 1e-10
}

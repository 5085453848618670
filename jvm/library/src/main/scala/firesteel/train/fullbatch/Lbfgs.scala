package firesteel.train.fullbatch

import breeze.linalg.DenseVector
import breeze.optimize._

import firesteel.nn.Precision
import firesteel.nn.tensors.ValueStore
import firesteel.train.{Divergence, FitContext, SolverRun, WeightsWanted}
import firesteel.train.checkpoint.Snapshot
import firesteel.train.fullbatch.VectorLoops.{dot, moved, norm}

/**
 * L-BFGS, one iteration at a time. It takes the same steps as Breeze's, which Spark uses, and has
 * Breeze's line search and convergence test. The vectors are its own, so that they can be on disk.
 */
private[fullbatch] final class Lbfgs(
    settings: FullBatch.LbfgsSolver,
    objective: FullGradient,
    fit: FitContext,
    resumed: Option[Snapshot])
    extends SolverRun {
  private val scratch = fit.scratch
  private val hessian = new InverseHessian(scratch)
  private val convergence =
    new LBFGS[DenseVector[Double]](settings.maxIter, InverseHessian.Corrections, settings.tol)
      .convergenceCheck

  /** The loss at the start, and after each step that was taken. */
  private var losses: Array[Double] = resumed.fold(Array.emptyDoubleArray)(_.doubles("losses"))

  private var latest: Option[Evaluated] = resumed.map { saved =>
    hessian.restore(saved)
    def own(name: String): ValueStore = scratch.copyOf(saved.values(name), Precision.Double)
    new Evaluated(own("point"), losses.last, own("gradient"))
  }

  /** How many line searches in a row have failed. After one the history is dropped, and two end it. */
  private var failures: Int = if (resumed.exists(_.number("searchFailed") > 0)) 2 else 0

  /** The decrease in loss that the gradient predicted for the latest step. */
  private var predictedDecrease: Double = Double.PositiveInfinity

  private var reason: Option[FirstOrderMinimizer.ConvergenceReason] = latest.flatMap(check)

  override def finished: Boolean = reason.nonEmpty
  override def epochs: Double = iterations.toDouble
  override def initialLoss: Double = losses.head
  override def weights: ValueStore = latest.get.point
  override def state: Array[Double] = fit.state

  private def iterations: Int = (losses.length - 1).max(0)

  override def advance(wanted: WeightsWanted): Option[Double] = {
    val isFirst = latest.isEmpty
    val reached =
      if (isFirst) Some(objective.at(scratch.copyOf(fit.weights, Precision.Double)))
      else stepFrom(latest.get)
    for (next <- reached) {
      Divergence.check(
        next.loss,
        s"iteration ${losses.length}",
        "Scale the features, and check the initial weights.")
      losses :+= next.loss
      latest = reached
    }
    reason = check(latest.get)
    val isRoundingLimited =
      predictedDecrease <= Lbfgs.RoundingTolerance * losses.last.abs.max(Lbfgs.MinLoss)
    if (reason.contains(FirstOrderMinimizer.SearchFailed) && !isRoundingLimited) {
      val loss = fit.rows.scaling.trainingLoss(losses.last)
      fit.progress.warn(
        s"L-BFGS gave up after $iterations of ${settings.maxIter} iterations, at loss $loss: " +
          "two line searches in a row found no lower loss, though the gradient promises one. Scale " +
          "the features, or set precision to double.")
    }
    if (isFirst) None else Some(losses.last)
  }

  /** The next point, unless the line search fails. */
  private def stepFrom(start: Evaluated): Option[Evaluated] =
    try {
      val next = searched(start, hessian.direction(start.gradient))
      hessian.add(
        moved(next.point, -1, start.point, scratch),
        moved(next.gradient, -1, start.gradient, scratch))
      start.free(scratch)
      failures = 0
      Some(next)
    } catch {
      case _: FirstOrderException =>
        failures += 1
        if (failures == 1) hessian.clear()
        None
    }

  /** Breeze's strong Wolfe line search along `direction`, which it frees. */
  private def searched(start: Evaluated, direction: ValueStore): Evaluated = {
    // The search usually ends at its last trial, which is therefore kept.
    var trial = Option.empty[(Double, Evaluated)]
    def at(size: Double): Evaluated = {
      if (!trial.exists(_._1 == size)) {
        trial.foreach(_._2.free(scratch))
        trial = Some(size -> objective.at(moved(start.point, size, direction, scratch)))
      }
      trial.get._2
    }
    val slope = dot(start.gradient, direction)
    val line: DiffFunction[Double] = size =>
      if (size == 0) (start.loss, slope) else (at(size).loss, dot(at(size).gradient, direction))
    predictedDecrease = -slope
    try {
      val search = new StrongWolfeLineSearch(Lbfgs.LineSearchAttempts, Lbfgs.LineSearchAttempts)
      val size = search.minimize(line, if (iterations == 0) 1 / norm(direction) else 1.0)
      if (size * start.gradientNorm < Lbfgs.MinStep) throw new StepSizeUnderflow
      val found = at(size)
      trial = None
      found
    } finally {
      trial.foreach(_._2.free(scratch))
      scratch.free(direction)
    }
  }

  /** Asks Breeze whether to stop. Of the vectors, its test reads only the gradient's norm. */
  private def check(now: Evaluated): Option[FirstOrderMinimizer.ConvergenceReason] = {
    val gradient = DenseVector(now.gradientNorm)
    val state = FirstOrderMinimizer.State(
      gradient,
      now.loss,
      gradient,
      now.loss,
      gradient,
      iterations,
      losses.head,
      (),
      convergence.initialInfo,
      searchFailed = failures > 1)
    val recent = losses.tail.takeRight(Lbfgs.RememberedLosses)
    val memory = recent.foldLeft(convergence.initialInfo) { (info, loss) =>
      convergence.update(gradient, gradient, loss, state, info)
    }
    convergence(state, memory)
  }

  /** There is no snapshot between two attempts at a line search, which a checkpoint cannot tell. */
  override def snapshot: Option[Snapshot] = latest.filter(_ => failures != 1 || finished).map {
    now =>
      hessian.addedTo(Snapshot())
        .add("point", now.point)
        .add("gradient", now.gradient)
        .add("losses", losses)
        .add("searchFailed", if (failures > 1) 1.0 else 0.0)
  }
}

private object Lbfgs {

  /**
   * A line search that fails when the predicted decrease is below this fraction of the loss has
   * only run into rounding error. That is convergence, and needs no warning.
   */
  private val RoundingTolerance: Double = 1e-4

  /** A lower loss counts as this much, so that the tolerance does not vanish near zero. */
  private val MinLoss: Double = 0.01

  /** Breeze's limit on a line search's attempts at bracketing, and on those at zooming. */
  private val LineSearchAttempts: Int = 10

  /** Breeze's limit on the smallest step. */
  private val MinStep: Double = 1e-10

  /** Breeze's convergence test looks back over this many losses. */
  private val RememberedLosses: Int = 20
}

package firesteel.train.fullbatch

import firesteel.nn.Precision
import firesteel.nn.tensors.ValueStore
import firesteel.train.{Divergence, FitContext, SolverRun, WeightsWanted}
import firesteel.train.checkpoint.Snapshot
import firesteel.train.fullbatch.VectorLoops.{moved, norm}

/**
 * Full-batch gradient descent with a constant step size, as in Spark's perceptron. Each iteration
 * evaluates the loss at one point, and then steps to the next.
 */
private[fullbatch] final class GradientDescent(
    settings: FullBatch.GradientDescentSolver,
    objective: FullGradient,
    fit: FitContext,
    resumed: Option[Snapshot])
    extends SolverRun {

  /** The weights that the next iteration evaluates. */
  private var next: ValueStore =
    fit.scratch.copyOf(resumed.fold(fit.weights)(_.values("next")), Precision.Double)

  /** The weights that were evaluated last. */
  private var point: ValueStore =
    resumed.fold(fit.weights)(saved => fit.scratch.copyOf(saved.values("point")))
  private var evaluations: Int = resumed.fold(0)(_.number("evaluations").toInt)
  private var converged: Boolean = resumed.exists(_.number("converged") > 0)
  var initialLoss: Double = resumed.fold(Double.NaN)(_.number("initialLoss"))

  override def finished: Boolean = converged || evaluations > settings.maxIter
  override def epochs: Double = (evaluations - 1).max(0).toDouble

  override def advance(wanted: WeightsWanted): Option[Double] = {
    val found = objective.at(next)
    val loss = found.loss
    Divergence.check(loss, s"iteration $evaluations", "Lower stepSize, or scale the features.")
    fit.scratch.free(point)
    point = next
    next = moved(point, -settings.stepSize, found.gradient, fit.scratch)
    evaluations += 1
    // This is Spark's convergence test, which is never applied to the first step.
    converged = evaluations > 1 &&
      settings.stepSize * found.gradientNorm < settings.tol * norm(next).max(1.0)
    fit.scratch.free(found.gradient)
    if (evaluations == 1) initialLoss = loss
    if (evaluations > 1) Some(loss) else None
  }

  override def weights: ValueStore = point
  override def state: Array[Double] = fit.state

  /** On convergence Spark keeps the last step, although it never evaluates the loss there. */
  override def result: ValueStore =
    if (converged && evaluations <= settings.maxIter) next else point

  override def snapshot: Option[Snapshot] = Some(
    Snapshot()
      .add("point", point)
      .add("next", next)
      .add("evaluations", evaluations.toDouble)
      .add("converged", if (converged) 1.0 else 0.0)
      .add("initialLoss", initialLoss))
}

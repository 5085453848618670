package firesteel.train.fullbatch

import breeze.linalg.DenseVector
import breeze.optimize.DiffFunction

import firesteel.nn.tensors.Values
import firesteel.train.{Divergence, FitContext, SolverRun}
import firesteel.train.checkpoint.Snapshot
import firesteel.train.fullbatch.VectorLoops.{moved, norm}

/**
 * Full-batch gradient descent with a constant step size, as in Spark's perceptron. Each iteration
 * evaluates the loss at one point, and then steps to the next.
 */
private[fullbatch] final class GradientDescent(
    settings: FullBatch.GradientDescentSolver,
    objective: DiffFunction[DenseVector[Double]],
    fit: FitContext,
    resumed: Option[Snapshot])
    extends SolverRun {

  /** The weights that the next iteration evaluates. */
  private var next: Array[Double] = resumed.fold(fit.weights.toDoubles)(_.doubles("next"))

  /** The weights that were evaluated last. */
  private var point: Array[Double] = resumed.fold(next)(_.doubles("point"))
  private var evaluations: Int = resumed.fold(0)(_.number("evaluations").toInt)
  private var converged: Boolean = resumed.exists(_.number("converged") > 0)
  var initialLoss: Double = resumed.fold(Double.NaN)(_.number("initialLoss"))

  override def finished: Boolean = converged || evaluations > settings.maxIter
  override def epochs: Double = (evaluations - 1).max(0).toDouble

  override def advance(): Option[Double] = {
    val (loss, gradient) = objective.calculate(DenseVector(next))
    Divergence.check(loss, s"iteration $evaluations", "Lower stepSize, or scale the features.")
    point = next
    next = moved(point, -settings.stepSize, gradient.data)
    evaluations += 1
    // This is Spark's convergence test, which is never applied to the first step.
    converged = evaluations > 1 &&
      settings.stepSize * norm(gradient.data) < settings.tol * norm(next).max(1.0)
    if (evaluations == 1) initialLoss = loss
    if (evaluations > 1) Some(loss) else None
  }

  override def weights: Values = Values.of(point)
  override def state: Array[Double] = fit.state

  /** On convergence Spark keeps the last step, although it never evaluates the loss there. */
  override def result: Values =
    Values.of(if (converged && evaluations <= settings.maxIter) next else point)

  override def snapshot: Option[Snapshot] = Some(
    Snapshot()
      .add("point", point)
      .add("next", next)
      .add("evaluations", evaluations.toDouble)
      .add("converged", if (converged) 1.0 else 0.0)
      .add("initialLoss", initialLoss))
}

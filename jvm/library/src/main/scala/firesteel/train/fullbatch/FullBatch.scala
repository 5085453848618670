package firesteel.train.fullbatch

import firesteel.nn.plan.Plan
import firesteel.task.NetworkSpec
import firesteel.train.{FitContext, Footprint, ResultSizes, SolverRun, Solver}
import firesteel.train.checkpoint.Snapshot

/**
 * The solvers that use all rows in every iteration: L-BFGS and gradient descent. They take the same
 * steps as Spark's own, and stop by the same rules.
 */
private[firesteel] sealed abstract class FullBatch(name: String) extends Solver {

  /** The number of weight-sized vectors of doubles that the driver holds while a job runs. */
  protected def vectors: Int

  final override def miniBatch: Boolean = false

  final override def check(plan: Plan): Unit =
    for (node <- plan.graph.nodes) {
      def refuse(reason: String, need: String): Nothing = throw new IllegalArgumentException(
        s"${node.title} $reason, but the solver $name $need. Set solver to adam or sgd.")
      val deterministicLoss = "needs a loss that depends on the weights alone"
      if (node.signature.random) refuse("makes the loss random", deterministicLoss)
      if (node.state.nonEmpty && !node.frozen) refuse("learns from each batch", deterministicLoss)
      if (node.table.exists(!_.frozen)) {
        refuse("trains a table row by row", "needs one dense gradient")
      }
    }

  final override def minimumFootprint(spec: NetworkSpec): Footprint = footprint(spec, tasks = 1)

  final override def start(fit: FitContext, resumed: Option[Snapshot]): SolverRun = {
    // Validation rows count twice: they are cached with the training rows, and on their own.
    val cached = fit.data.bytes + 2 * fit.validation.fold(0L)(_.bytes)
    fit.memoryCheck.requireRoom(fit.data, fit.validation, cached) { _ =>
      footprint(fit.problem.spec, fit.data.partitions.length)
    }
    run(fit, resumed)
  }

  protected def run(fit: FitContext, resumed: Option[Snapshot]): SolverRun

  private def footprint(spec: NetworkSpec, tasks: Int): Footprint = {
    val count = spec.plan.trained.length.toLong
    val broadcastBytes = count * spec.precision.bytes
    Footprint(8 * count * vectors + broadcastBytes, broadcastBytes, ResultSizes(tasks, 8 * count))
  }
}

private[firesteel] object FullBatch {
  final case class LbfgsSolver(
      maxIter: Int,
      tol: Double,
      regParam: Double,
      averaging: LossAveraging)
      extends FullBatch("l-bfgs") {
    // Each correction keeps a step and a gradient change, beside the working vectors.
    override protected def vectors: Int = 8 + 2 * maxIter.min(Lbfgs.Corrections)

    override protected def run(fit: FitContext, resumed: Option[Snapshot]): SolverRun =
      new Lbfgs(this, new FullGradient(fit, averaging, regParam), fit, resumed)
  }

  final case class GradientDescentSolver(
      maxIter: Int,
      tol: Double,
      stepSize: Double,
      regParam: Double,
      averaging: LossAveraging)
      extends FullBatch("gd") {
    override protected def vectors: Int = 2

    override protected def run(fit: FitContext, resumed: Option[Snapshot]): SolverRun =
      new GradientDescent(this, new FullGradient(fit, averaging, regParam), fit, resumed)
  }
}

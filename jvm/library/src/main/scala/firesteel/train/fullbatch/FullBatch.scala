package firesteel.train.fullbatch

import firesteel.nn.plan.Plan
import firesteel.task.NetworkSpec
import firesteel.train.{FitContext, SolverRun, Solver}
import firesteel.train.checkpoint.Snapshot

/**
 * The solvers that use all rows in every iteration: L-BFGS and gradient descent. They take the same
 * steps as Spark's own, and stop by the same rules.
 */
private[firesteel] sealed abstract class FullBatch(name: String) extends Solver {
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

  /** A task sums the gradient in the network's precision, and totals it in double. */
  final override def taskBytes(spec: NetworkSpec): Long =
    spec.plan.weightCount * (spec.precision.bytes + 8L)
}

private[firesteel] object FullBatch {
  final case class LbfgsSolver(
      maxIter: Int,
      tol: Double,
      regParam: Double,
      averaging: LossAveraging)
      extends FullBatch("l-bfgs") {

    /** Each correction has a step and a change of the gradient, beside five working vectors. */
    override def scratchBytes(spec: NetworkSpec): Long =
      8L * spec.plan.trained.length * (5 + 2 * maxIter.min(InverseHessian.Corrections))

    override def start(fit: FitContext, resumed: Option[Snapshot]): SolverRun =
      new Lbfgs(this, new FullGradient(fit, averaging, regParam), fit, resumed)
  }

  final case class GradientDescentSolver(
      maxIter: Int,
      tol: Double,
      stepSize: Double,
      regParam: Double,
      averaging: LossAveraging)
      extends FullBatch("gd") {
    override def scratchBytes(spec: NetworkSpec): Long = 8L * spec.plan.trained.length * 3

    override def start(fit: FitContext, resumed: Option[Snapshot]): SolverRun =
      new GradientDescent(this, new FullGradient(fit, averaging, regParam), fit, resumed)
  }
}

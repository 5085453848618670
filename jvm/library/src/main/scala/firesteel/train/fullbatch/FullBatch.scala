package firesteel.train.fullbatch

import firesteel.nn.plan.Plan
import firesteel.task.NetworkSpec
import firesteel.train.{Fit, Footprint, ResultSizes, Run, Solver}
import firesteel.train.checkpoint.Snapshot

/** A solver that uses all rows for each iteration. It takes Spark's steps, and stops by its rules. */
private[firesteel] sealed abstract class FullBatch(name: String) extends Solver {

  /** The vectors of doubles that the driver holds while a job runs. */
  protected def vectors: Int

  final override def miniBatch: Boolean = false

  final override def check(plan: Plan): Unit =
    for (node <- plan.graph.nodes) {
      def refuse(reason: String, need: String): Nothing = throw new IllegalArgumentException(
        s"${node.title} $reason, but the solver $name $need. Set solver to adam or sgd.")
      val steadyLoss = "needs a loss that depends on the weights alone"
      if (node.signature.random) refuse("makes the loss random", steadyLoss)
      if (node.state.nonEmpty && !node.frozen) refuse("learns from each batch", steadyLoss)
      if (node.table.exists(!_.frozen)) {
        refuse("trains a table row by row", "needs one dense gradient")
      }
    }

  final override def leastFootprint(spec: NetworkSpec): Footprint = footprint(spec, tasks = 1)

  final override def start(fit: Fit, resumed: Option[Snapshot]): Run = {
    val cached = fit.data.bytes + 2 * fit.validation.fold(0L)(_.bytes)
    fit.capacity.admit(fit.data, fit.validation, cached) { _ =>
      footprint(fit.problem.spec, fit.data.partitions.length)
    }
    run(fit, resumed)
  }

  protected def run(fit: Fit, resumed: Option[Snapshot]): Run

  private def footprint(spec: NetworkSpec, tasks: Int): Footprint = {
    val count = spec.plan.trained.length.toLong
    val shipped = count * spec.precision.bytes
    Footprint(8 * count * vectors + shipped, shipped, ResultSizes(tasks, 8 * count))
  }
}

private[firesteel] object FullBatch {
  final case class QuasiNewton(maxIter: Int, tol: Double, regParam: Double, averaging: Averaging)
      extends FullBatch("l-bfgs") {
    override protected def vectors: Int = 8 + 2 * maxIter.min(Lbfgs.Corrections)

    override protected def run(fit: Fit, resumed: Option[Snapshot]): Run =
      new Lbfgs(this, new FullGradient(fit, averaging, regParam), fit, resumed)
  }

  final case class Descent(
      maxIter: Int,
      tol: Double,
      stepSize: Double,
      regParam: Double,
      averaging: Averaging)
      extends FullBatch("gd") {
    override protected def vectors: Int = 2

    override protected def run(fit: Fit, resumed: Option[Snapshot]): Run =
      new GradientDescent(this, new FullGradient(fit, averaging, regParam), fit, resumed)
  }
}

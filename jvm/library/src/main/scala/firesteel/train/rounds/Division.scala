package firesteel.train.rounds

import firesteel.nn.Precision
import firesteel.nn.plan.Table
import firesteel.task.{ClusterSettings, NetworkSpec}
import firesteel.train.{Fit, RoundSizes}
import firesteel.train.checkpoint.Snapshot

/**
 * How a fit is cut up. A resumed fit keeps this, whatever the cluster is like now.
 *
 * @param inSlices whether workers send changes, and not whole replicas
 */
private final case class Division(sizes: RoundSizes, bandSteps: Int, inSlices: Boolean) {
  def addedTo(snapshot: Snapshot): Snapshot = snapshot
    .add("workers", sizes.workers.toDouble)
    .add("stepsPerRound", sizes.stepsPerRound.toDouble)
    .add("bandSteps", bandSteps.toDouble)
    .add("inSlices", if (inSlices) 1.0 else 0.0)
}

private object Division {
  def chosen(solver: MiniBatch, fit: Fit): Division = {
    val data = fit.data
    val spec = fit.problem.spec
    val context = data.blocks.context
    val slots = new ClusterSettings(context.getConf).slots(context.defaultParallelism)
    def idsPerRow(table: Table): Double = data.idsFor(table, spec).toDouble / data.rows.toDouble
    val sizes =
      new RoundCosts(solver, spec, data.rows, idsPerRow, data.meanSteps(_, spec)).choose(slots)
    Division(
      sizes,
      BatchAssignment.bandSteps(data.rows, data.bytes, solver.batchSize),
      suitsSlices(spec, sizes))
  }

  /** A lone worker, synchronous steps and `double` all promise results that rounding would spoil. */
  def suitsSlices(spec: NetworkSpec, sizes: RoundSizes): Boolean =
    sizes.workers > 1 && !sizes.synchronous && spec.precision != Precision.Double

  def from(saved: Snapshot): Division = {
    val sizes = RoundSizes(saved.number("workers").toInt, saved.number("stepsPerRound").toInt)
    Division(sizes, saved.number("bandSteps").toInt, saved.doubles("inSlices").contains(1.0))
  }
}

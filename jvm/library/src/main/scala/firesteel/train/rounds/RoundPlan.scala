package firesteel.train.rounds

import firesteel.nn.Precision
import firesteel.nn.plan.Table
import firesteel.task.{ClusterSettings, NetworkSpec}
import firesteel.train.{FitContext, RoundSizes}
import firesteel.train.checkpoint.Snapshot

/**
 * How a local SGD fit divides its work. It is saved in checkpoints, and a resumed fit keeps it even
 * if the cluster has changed, so that it reaches the same result.
 *
 * @param bandSteps the optimizer steps in a band of the [[BatchAssignment]], which is how many
 *   batches one cached [[Shard]] holds
 * @param inSlices whether workers send the changes in their weights, by [[SlicedDeltaAveraging]],
 *   rather than the full weights
 */
private final case class RoundPlan(sizes: RoundSizes, bandSteps: Int, inSlices: Boolean) {
  def addedTo(snapshot: Snapshot): Snapshot = snapshot
    .add("workers", sizes.workers.toDouble)
    .add("stepsPerRound", sizes.stepsPerRound.toDouble)
    .add("bandSteps", bandSteps.toDouble)
    .add("inSlices", if (inSlices) 1.0 else 0.0)
}

private object RoundPlan {

  /** The plan of a new fit. [[RoundCostModel]] chooses the sizes that the user left at 0. */
  def chosen(solver: MiniBatchSolver, fit: FitContext): RoundPlan = {
    val data = fit.data
    val spec = fit.problem.spec
    val context = data.blocks.context
    val slots = new ClusterSettings(context.getConf).slots(context.defaultParallelism)
    def idsPerRow(table: Table): Double = data.idsFor(table, spec).toDouble / data.rows.toDouble
    val sizes =
      new RoundCostModel(solver, spec, data.rows, idsPerRow, data.meanSteps(_, spec)).choose(slots)
    RoundPlan(
      sizes,
      BatchAssignment.bandSteps(data.rows, data.bytes, solver.batchSize),
      suitsSlices(spec, sizes))
  }

  /**
   * Whether [[SlicedDeltaAveraging]] may be used. It rounds changes to bfloat16, which would break
   * the exactness that is promised for a single worker, for synchronous training (one optimizer
   * step in each round) and for `double` precision, so those send full weights.
   */
  def suitsSlices(spec: NetworkSpec, sizes: RoundSizes): Boolean =
    sizes.workers > 1 && !sizes.synchronous && spec.precision != Precision.Double

  /**
   * The most bytes of embedding rows that each of `workers` should hold, with their optimizer
   * state. Beside large dense weights, more rows are cheaper than more rounds.
   */
  def maxRowBytes(spec: NetworkSpec, slots: Int, workers: Int): Long =
    ((256L << 20) / workers).max(2L * (1 + slots) * spec.precision.bytes * spec.plan.trained.length)

  def from(saved: Snapshot): RoundPlan = {
    val sizes = RoundSizes(saved.number("workers").toInt, saved.number("stepsPerRound").toInt)
    RoundPlan(sizes, saved.number("bandSteps").toInt, saved.doubles("inSlices").contains(1.0))
  }
}

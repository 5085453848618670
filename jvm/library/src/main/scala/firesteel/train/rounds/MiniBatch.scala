package firesteel.train.rounds

import firesteel.nn.plan.Plan
import firesteel.nn.runtime.UpdateRule
import firesteel.task.NetworkSpec
import firesteel.train._
import firesteel.train.checkpoint.Snapshot

/** A solver that steps by mini-batches. A size that `asked` leaves at 0 is chosen to suit the fit. */
private[firesteel] final case class MiniBatch(
    rule: UpdateRule,
    schedule: Schedule,
    maxIter: Int,
    batchSize: Int,
    asked: RoundSizes,
    seed: Long)
    extends Solver {
  override def miniBatch: Boolean = true
  override def spansTheFit: Boolean = schedule.spansTheFit

  override def check(plan: Plan): Unit = {
    // Not a rule of the param, since a model that was saved with more must still open.
    require(
      asked.workers <= MiniBatch.MaxWorkers,
      s"numWorkers must be from 0 to ${MiniBatch.MaxWorkers}, but got ${asked.workers}. Each is a " +
        "task of every round, so more than the cluster has cores gain nothing. 0 chooses a number.")
    val names = plan.graph.parameters.map(_.name)
    rule.stepSizeFactors.check(names)
    rule.weightDecayFactors.check(names)
  }

  override def leastFootprint(spec: NetworkSpec): Footprint = {
    val sizes = RoundSizes(if (asked.workers == 1) 1 else 2, asked.stepsPerRound)
    val division = Division(sizes, bandSteps = 2, Division.suitsSlices(spec, sizes))
    new RoundFootprint(spec, rule, division, isCheckpointed = false)(_ => 0L, _ => 0L)
  }

  override def start(fit: Fit, resumed: Option[Snapshot]): Run = new Rounds(this, fit, resumed)

  def rate(step: Long, epochSteps: Int): Double = schedule.rate(step, epochSteps, maxIter)
}

private[firesteel] object MiniBatch {
  private val MaxWorkers: Int = 4096
}

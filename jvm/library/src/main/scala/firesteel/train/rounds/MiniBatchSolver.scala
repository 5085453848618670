package firesteel.train.rounds

import firesteel.nn.plan.Plan
import firesteel.nn.runtime.UpdateRule
import firesteel.task.NetworkSpec
import firesteel.train._
import firesteel.train.checkpoint.Snapshot

/**
 * The mini-batch solvers, `sgd` and `adam`, which train by [[LocalSgd]]: each worker takes
 * `stepsPerRound` optimizer steps on its own rows, and then the workers' weights are averaged.
 *
 * @param rule the optimizer's update rule, with its hyperparameters
 * @param maxIter the number of epochs
 * @param batchSize the most rows in one worker's batch
 * @param requested the user's `numWorkers` and `stepsPerRound`. A 0 is replaced by a default that
 *   suits the fit
 */
private[firesteel] final case class MiniBatchSolver(
    rule: UpdateRule,
    schedule: LearningRateSchedule,
    maxIter: Int,
    batchSize: Int,
    requested: RoundSizes,
    seed: Long)
    extends Solver {
  override def miniBatch: Boolean = true
  override def dependsOnMaxIter: Boolean = schedule.dependsOnMaxIter

  override def check(plan: Plan): Unit = {
    // The param itself does not enforce this limit, because a model that was saved with a larger
    // value must still load.
    require(
      requested.workers <= MiniBatchSolver.MaxWorkers,
      s"numWorkers must be from 0 to ${MiniBatchSolver.MaxWorkers}, but got " +
        s"${requested.workers}. Each worker is a task in every round, so there is no gain from " +
        "more workers than the cluster has cores. Set it to 0 to have a number chosen.")
    val names = plan.graph.parameters.map(_.name)
    rule.stepSizeFactors.check(names)
    rule.weightDecayFactors.check(names)
  }

  override def taskBytes(spec: NetworkSpec): Long =
    (spec.plan.weightCount + rule.slots.toLong * spec.plan.trained.length) * spec.precision.bytes

  /** A second version of the weights, and two of the optimizer's state. */
  override def scratchBytes(spec: NetworkSpec): Long =
    (1L + 2 * rule.slots) * spec.plan.trained.length * spec.precision.bytes

  override def start(fit: FitContext, resumed: Option[Snapshot]): SolverRun =
    new LocalSgd(this, fit, resumed)

  /** The learning rate at an optimizer step, which counts from 0 across all epochs. */
  def learningRate(step: Long, epochSteps: Int): Double =
    schedule.learningRate(step, epochSteps, maxIter)
}

private[firesteel] object MiniBatchSolver {
  private val MaxWorkers: Int = 4096
}

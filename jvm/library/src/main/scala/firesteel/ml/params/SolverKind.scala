package firesteel.ml.params

import org.apache.spark.ml.param.Param

import firesteel.nn.runtime.{Factors, UpdateRule}
import firesteel.train.{RoundSizes, Solver}
import firesteel.train.fullbatch.{LossAveraging, FullBatch}
import firesteel.train.rounds.{MiniBatchSolver, LearningRateSchedule}

/**
 * One of the values of the param `solver`.
 *
 * @param stepSize the solver's default learning rate
 * @param countsEpochs whether `maxIter` counts epochs of mini-batches
 * @param reads the params that it uses, apart from those that every solver uses
 * @param build creates the solver from a stage's params
 */
private[firesteel] final case class SolverKind(
    name: String,
    stepSize: Double,
    countsEpochs: Boolean,
    reads: SolverParams => Seq[Param[_]],
    build: (SolverParams, LossAveraging) => Solver)

private[firesteel] object SolverKind {

  /** The default learning rate of Spark's perceptron. */
  val DefaultStepSize: Double = 0.03

  /**
   * Every solver. The param's validation, defaults and warnings, in Python too, all follow from
   * this list.
   */
  val all: Seq[SolverKind] = Seq(
    fullBatch("l-bfgs", _ => Nil) { (stage, averaging) =>
      FullBatch.LbfgsSolver(stage.getMaxIter, stage.getTol, stage.getRegParam, averaging)
    },
    fullBatch("gd", stage => Seq(stage.stepSize)) { (stage, averaging) =>
      val stepSize = stage.chosenStepSize
      FullBatch.GradientDescentSolver(
        stage.getMaxIter,
        stage.getTol,
        stepSize,
        stage.getRegParam,
        averaging)
    },
    miniBatch("sgd", DefaultStepSize, stage => Seq(stage.momentum, stage.nesterov)) { stage =>
      UpdateRule.sgd(stage.getMomentum, stage.getNesterov)
    },
    miniBatch("adam", 0.001, stage => Seq(stage.beta1, stage.beta2, stage.epsilon)) { stage =>
      UpdateRule.adam(stage.getBeta1, stage.getBeta2, stage.getEpsilon)
    })

  def named(name: String): SolverKind = all.find(_.name == name).get

  private def fullBatch(name: String, specificParams: SolverParams => Seq[Param[_]])(
      build: (SolverParams, LossAveraging) => Solver): SolverKind = {
    def shared(stage: SolverParams): Seq[Param[_]] =
      Seq("tol", "blockSize", "lossAveraging").filter(stage.hasParam).map(stage.getParam)
    SolverKind(
      name,
      DefaultStepSize,
      countsEpochs = false,
      stage => specificParams(stage) ++ shared(stage),
      build)
  }

  private def miniBatch(
      name: String,
      stepSize: Double,
      specificParams: SolverParams => Seq[Param[_]])(
      rule: SolverParams => UpdateRule): SolverKind =
    SolverKind(
      name,
      stepSize,
      countsEpochs = true,
      stage => specificParams(stage) ++ miniBatchParams(stage),
      (stage, _) => miniBatchSolver(stage, rule(stage)))

  private def miniBatchParams(stage: SolverParams): Seq[Param[_]] = Seq(
    stage.stepSize,
    stage.batchSize,
    stage.weightDecay,
    stage.stepSizeFactors,
    stage.weightDecayFactors,
    stage.maxGradNorm,
    stage.schedule,
    stage.warmupFraction,
    stage.decayInterval,
    stage.decayFactor,
    stage.numWorkers,
    stage.stepsPerRound)

  private def miniBatchSolver(stage: SolverParams, baseRule: UpdateRule): Solver = {
    val rule = baseRule.copy(
      weightDecay = stage.getWeightDecay,
      regParam = stage.getRegParam,
      maxGradNorm = stage.getMaxGradNorm,
      stepSizeFactors = Factors(stage.stepSizeFactors.name, stage.getStepSizeFactors),
      weightDecayFactors = Factors(stage.weightDecayFactors.name, stage.getWeightDecayFactors))
    val schedule = LearningRateSchedule(
      stage.chosenStepSize,
      stage.getSchedule,
      stage.getWarmupFraction,
      stage.getDecayInterval,
      stage.getDecayFactor)
    val sizes = RoundSizes(stage.getNumWorkers, stage.getStepsPerRound)
    MiniBatchSolver(rule, schedule, stage.getMaxIter, stage.getBatchSize, sizes, stage.getSeed)
  }
}

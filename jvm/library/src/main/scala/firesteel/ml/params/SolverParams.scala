package firesteel.ml.params

import org.apache.spark.ml.param._
import org.apache.spark.ml.param.shared._

/** The params of the optimizer, of its learning-rate schedule, and of distributed training. */
private[firesteel] trait SolverParams
    extends ParamHelpers
    with HasSeed
    with HasMaxIter
    with HasTol
    with HasStepSize
    with HasSolver
    with HasRegParam {
  setDefault(tol -> 1e-6, regParam -> 0.0)

  final override val solver: Param[String] = new ChoiceParam(
    this,
    "solver",
    "The optimisation method. 'l-bfgs' and 'gd' (gradient descent) use all rows in each of " +
      "maxIter iterations. 'sgd' and 'adam' train on mini-batches, for maxIter epochs.",
    SolverKind.all.map(_.name): _*)

  final override val stepSize: DoubleParam = withDefault(
    SolverKind.DefaultStepSize,
    new NumberParam(
      this,
      "stepSize",
      "The learning rate, above 0. If it is unset, it is 0.001 for adam, and 0.03 for sgd " +
        "and gd. In fine-tuning, fit chooses adam's from the model and the data, and for " +
        "Boltzmann machines it raises adam's if the data has few batches.",
      NumberRange.Positive))

  final val batchSize: IntParam = withDefault(
    128,
    new CountParam(
      this,
      "batchSize",
      "The most rows in one worker's mini-batch, for sgd and adam. An epoch's batches are " +
        "made equal in size, so they may be a little smaller.",
      least = 1))
  final def getBatchSize: Int = $(batchSize)

  final val momentum: DoubleParam = withDefault(
    0.0,
    new NumberParam(
      this,
      "momentum",
      "The momentum of sgd, from 0 to under 1. A common value is 0.9.",
      NumberRange.UnderOne))
  final def getMomentum: Double = $(momentum)

  final val nesterov: BooleanParam = withDefault(
    false,
    new BooleanParam(
      this,
      "nesterov",
      "Whether sgd uses Nesterov momentum. It needs a momentum above 0."))
  final def getNesterov: Boolean = $(nesterov)

  final val beta1: DoubleParam = withDefault(
    0.9,
    new NumberParam(
      this,
      "beta1",
      "The decay rate of adam's moving average of the gradient, from 0 to under 1.",
      NumberRange.UnderOne))
  final def getBeta1: Double = $(beta1)

  final val beta2: DoubleParam = withDefault(
    0.999,
    new NumberParam(
      this,
      "beta2",
      "The decay rate of adam's moving average of the squared gradient, from 0 to under 1.",
      NumberRange.UnderOne))
  final def getBeta2: Double = $(beta2)

  final val epsilon: DoubleParam = withDefault(
    1e-8,
    new NumberParam(
      this,
      "epsilon",
      "The term that adam adds to the denominator of its update for numerical stability, " +
        "from 1e-30 to 1.",
      NumberRange("from 1e-30 to 1", ParamValidators.inRange(1e-30, 1))))
  final def getEpsilon: Double = $(epsilon)

  final val weightDecay: DoubleParam = withDefault(
    0.0,
    new NumberParam(
      this,
      "weightDecay",
      "Decoupled weight decay for sgd and adam, as in AdamW: each step shrinks the trained " +
        "weights by this fraction times the learning rate. For an L2 penalty in the loss, use " +
        "regParam instead.",
      NumberRange.NotNegative))
  final def getWeightDecay: Double = $(weightDecay)

  final val stepSizeFactors: Param[Map[String, Double]] = withDefault(
    Map.empty[String, Double],
    new FactorsParam(
      this,
      "stepSizeFactors",
      "Per-layer multipliers of the learning rate, each 0 or more, for sgd and adam. A key " +
        "is the name of a container, layer or parameter, in which * matches any text. A " +
        "parameter gets the product of all the factors that match it."))
  final def getStepSizeFactors: Map[String, Double] = $(stepSizeFactors)

  final val weightDecayFactors: Param[Map[String, Double]] = withDefault(
    Map.empty[String, Double],
    new FactorsParam(
      this,
      "weightDecayFactors",
      "Per-layer multipliers of weightDecay and regParam, each 0 or more, with keys as in " +
        "stepSizeFactors. For instance, a factor of 0 for '*bias' exempts every bias."))
  final def getWeightDecayFactors: Map[String, Double] = $(weightDecayFactors)

  final val maxGradNorm: DoubleParam = withDefault(
    0.0,
    new NumberParam(
      this,
      "maxGradNorm",
      "The threshold of gradient clipping, for sgd and adam: a gradient with a larger " +
        "Euclidean norm is scaled down to this norm. 0 turns clipping off.",
      NumberRange.NotNegative))
  final def getMaxGradNorm: Double = $(maxGradNorm)

  final val schedule: Param[String] = withDefault(
    "constant",
    new ChoiceParam(
      this,
      "schedule",
      "The learning-rate schedule of sgd and adam, after any warm-up. 'constant' keeps the " +
        "rate, 'step' multiplies it by decayFactor every decayInterval epochs, and 'cosine' " +
        "anneals it to 0 at the end of training.",
      "constant",
      "step",
      "cosine"))
  final def getSchedule: String = $(schedule)

  final val warmupFraction: DoubleParam = withDefault(
    0.0,
    new NumberParam(
      this,
      "warmupFraction",
      "The fraction of all steps, from 0 to 1, over which the learning rate first rises " +
        "linearly to stepSize.",
      NumberRange.Share))
  final def getWarmupFraction: Double = $(warmupFraction)

  final val decayInterval: IntParam = withDefault(
    0,
    new CountParam(
      this,
      "decayInterval",
      "The number of epochs between the drops of the 'step' schedule. 0 means a third of " +
        "maxIter.",
      least = 0))
  final def getDecayInterval: Int = $(decayInterval)

  final val decayFactor: DoubleParam = withDefault(
    0.1,
    new NumberParam(
      this,
      "decayFactor",
      "The factor, from 0 to 1, by which the 'step' schedule multiplies the learning rate " +
        "at each drop.",
      NumberRange.Share))
  final def getDecayFactor: Double = $(decayFactor)

  final val numWorkers: IntParam = withDefault(
    0,
    new CountParam(
      this,
      "numWorkers",
      "The number of Spark tasks that train in parallel under sgd and adam, up to 4096. " +
        "More workers make an epoch faster, but give it fewer updates. 0 chooses a number " +
        "from the sizes of the data, the network and the cluster.",
      least = 0))
  final def getNumWorkers: Int = $(numWorkers)

  final val stepsPerRound: IntParam = withDefault(
    0,
    new CountParam(
      this,
      "stepsPerRound",
      "The number of steps that each worker takes before the workers' weights are averaged, " +
        "which costs one Spark job. 1 gives synchronous training. 0 chooses a number from the " +
        "estimated costs of a step and of averaging.",
      least = 0))
  final def getStepsPerRound: Int = $(stepsPerRound)

  private[firesteel] final def solverKind: SolverKind = SolverKind.named($(solver))

  private[firesteel] final def chosenStepSize: Double = get(stepSize).getOrElse(solverKind.stepSize)

  /**
   * Makes `getStepSize` return the current solver's default. Spark's getter is final, so the
   * param's default itself has to change. A stage whose `fit` chooses the step size has none.
   */
  private[firesteel] final def updateDefaultStepSize(): Unit =
    if (hasDefault(stepSize)) setDefault(stepSize -> solverKind.stepSize)

  /**
   * The names of the params that the user changed, but that the chosen solver or schedule does not
   * use.
   */
  private[firesteel] final def ignoredParams: Seq[String] = {
    val unread = SolverKind.all.flatMap(_.reads(this)).distinct.diff(solverKind.reads(this))
    val ofOtherSchedules = if ($(schedule) == "step") Nil else Seq(decayInterval, decayFactor)
    (unread ++ ofOtherSchedules).distinct.filter(isChanged).map(_.name)
  }
}

private[firesteel] trait SolverSetters[E] extends SolverParams with Setters[E] {
  def setSolver(value: String): E = {
    set(solver, value).updateDefaultStepSize()
    asStage
  }

  def setMaxIter(value: Int): E = withParam(maxIter, value)
  def setTol(value: Double): E = withParam(tol, value)
  def setSeed(value: Long): E = withParam(seed, value)
  def setStepSize(value: Double): E = withParam(stepSize, value)
  def setRegParam(value: Double): E = withParam(regParam, value)
  def setBatchSize(value: Int): E = withParam(batchSize, value)
  def setMomentum(value: Double): E = withParam(momentum, value)
  def setNesterov(value: Boolean): E = withParam(nesterov, value)
  def setBeta1(value: Double): E = withParam(beta1, value)
  def setBeta2(value: Double): E = withParam(beta2, value)
  def setEpsilon(value: Double): E = withParam(epsilon, value)
  def setWeightDecay(value: Double): E = withParam(weightDecay, value)
  def setStepSizeFactors(value: Map[String, Double]): E = withParam(stepSizeFactors, value)
  def setWeightDecayFactors(value: Map[String, Double]): E = withParam(weightDecayFactors, value)
  def setMaxGradNorm(value: Double): E = withParam(maxGradNorm, value)
  def setSchedule(value: String): E = withParam(schedule, value)
  def setWarmupFraction(value: Double): E = withParam(warmupFraction, value)
  def setDecayInterval(value: Int): E = withParam(decayInterval, value)
  def setDecayFactor(value: Double): E = withParam(decayFactor, value)
  def setNumWorkers(value: Int): E = withParam(numWorkers, value)
  def setStepsPerRound(value: Int): E = withParam(stepsPerRound, value)

  def setStepSizeFactors(value: java.util.Map[String, java.lang.Double]): E =
    setStepSizeFactors(unboxed(value))

  def setWeightDecayFactors(value: java.util.Map[String, java.lang.Double]): E =
    setWeightDecayFactors(unboxed(value))

  private def unboxed(factors: java.util.Map[String, java.lang.Double]): Map[String, Double] =
    JavaMaps.toScala(factors).map { case (name, factor) => name -> factor.doubleValue }
}

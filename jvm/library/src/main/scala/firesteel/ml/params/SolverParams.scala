package firesteel.ml.params

import org.apache.spark.ml.param._
import org.apache.spark.ml.param.shared._

/** How the weights are found. */
private[firesteel] trait SolverParams
    extends Declaring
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
    "'l-bfgs' and 'gd' use all rows for each of maxIter iterations. 'sgd' and 'adam' take " +
      "mini-batches, for maxIter epochs.",
    SolverKind.all.map(_.name): _*)

  final override val stepSize: DoubleParam = withDefault(
    SolverKind.UsualStepSize,
    new NumberParam(
      this,
      "stepSize",
      "The learning rate, above 0. Unset, it is 0.001 for adam, and 0.03 for sgd and gd.",
      NumberRange.Positive))

  final val batchSize: IntParam = withDefault(
    128,
    new CountParam(
      this,
      "batchSize",
      "The rows of one step on each worker. Batches are evened out, so they may be a little " +
        "smaller.",
      least = 1))
  final def getBatchSize: Int = $(batchSize)

  final val momentum: DoubleParam = withDefault(
    0.0,
    new NumberParam(
      this,
      "momentum",
      "The momentum of sgd, from 0 to under 1. 0.9 is usual.",
      NumberRange.UnderOne))
  final def getMomentum: Double = $(momentum)

  final val nesterov: BooleanParam = withDefault(
    false,
    new BooleanParam(
      this,
      "nesterov",
      "Whether the momentum of sgd is Nesterov's."))
  final def getNesterov: Boolean = $(nesterov)

  final val beta1: DoubleParam = withDefault(
    0.9,
    new NumberParam(
      this,
      "beta1",
      "What adam keeps of its mean gradient in each step, from 0 to under 1.",
      NumberRange.UnderOne))
  final def getBeta1: Double = $(beta1)

  final val beta2: DoubleParam = withDefault(
    0.999,
    new NumberParam(
      this,
      "beta2",
      "What adam keeps of its mean squared gradient in each step, from 0 to under 1.",
      NumberRange.UnderOne))
  final def getBeta2: Double = $(beta2)

  final val epsilon: DoubleParam = withDefault(
    1e-8,
    new NumberParam(
      this,
      "epsilon",
      "What adam adds to the root of its mean squared gradient, from 1e-30 to 1.",
      NumberRange("from 1e-30 to 1", ParamValidators.inRange(1e-30, 1))))
  final def getEpsilon: Double = $(epsilon)

  final val weightDecay: DoubleParam = withDefault(
    0.0,
    new NumberParam(
      this,
      "weightDecay",
      "Decoupled decay, as in AdamW: each step shrinks the trained weights by this times " +
        "the step size. regParam is an L2 penalty in the objective instead.",
      NumberRange.NotNegative))
  final def getWeightDecay: Double = $(weightDecay)

  final val stepSizeFactors: Param[Map[String, Double]] = withDefault(
    Map.empty[String, Double],
    new FactorsParam(
      this,
      "stepSizeFactors",
      "Factors of stepSize, 0 or more, by the name of a container, layer or parameter, in " +
        "which * stands for any text. A parameter has the product of all that cover it."))
  final def getStepSizeFactors: Map[String, Double] = $(stepSizeFactors)

  final val weightDecayFactors: Param[Map[String, Double]] = withDefault(
    Map.empty[String, Double],
    new FactorsParam(
      this,
      "weightDecayFactors",
      "Factors of weightDecay and regParam, named as in stepSizeFactors. A factor of 0 for " +
        "'*bias' spares every bias."))
  final def getWeightDecayFactors: Map[String, Double] = $(weightDecayFactors)

  final val maxGradNorm: DoubleParam = withDefault(
    0.0,
    new NumberParam(
      this,
      "maxGradNorm",
      "A longer gradient is scaled down to this Euclidean norm. 0 means no clipping.",
      NumberRange.NotNegative))
  final def getMaxGradNorm: Double = $(maxGradNorm)

  final val schedule: Param[String] = withDefault(
    "constant",
    new ChoiceParam(
      this,
      "schedule",
      "How the step size changes after the warm-up: 'constant'; 'step', by decayFactor " +
        "every decayInterval epochs; or 'cosine', down to 0 at the end.",
      "constant",
      "step",
      "cosine"))
  final def getSchedule: String = $(schedule)

  final val warmupFraction: DoubleParam = withDefault(
    0.0,
    new NumberParam(
      this,
      "warmupFraction",
      "The share of all steps, from 0 to 1, over which the step size first rises to " +
        "stepSize.",
      NumberRange.Share))
  final def getWarmupFraction: Double = $(warmupFraction)

  final val decayInterval: IntParam = withDefault(
    0,
    new CountParam(
      this,
      "decayInterval",
      "The epochs between the falls of the 'step' schedule. 0 means a third of maxIter.",
      least = 0))
  final def getDecayInterval: Int = $(decayInterval)

  final val decayFactor: DoubleParam = withDefault(
    0.1,
    new NumberParam(
      this,
      "decayFactor",
      "What each fall of the 'step' schedule leaves of the step size, from 0 to 1.",
      NumberRange.Share))
  final def getDecayFactor: Double = $(decayFactor)

  final val numWorkers: IntParam = withDefault(
    0,
    new CountParam(
      this,
      "numWorkers",
      "The tasks that train side by side, up to 4096. More of them make an epoch faster, " +
        "and its updates fewer. 0 chooses from the sizes of the data, the network and the cluster.",
      least = 0))
  final def getNumWorkers: Int = $(numWorkers)

  final val stepsPerRound: IntParam = withDefault(
    0,
    new CountParam(
      this,
      "stepsPerRound",
      "The steps that workers take between merges, each of which costs a Spark job. 1 is " +
        "synchronous training. 0 chooses from the costs of a step and a merge.",
      least = 0))
  final def getStepsPerRound: Int = $(stepsPerRound)

  private[firesteel] final def solverKind: SolverKind = SolverKind.named($(solver))

  private[firesteel] final def chosenStepSize: Double = get(stepSize).getOrElse(solverKind.stepSize)

  /** Spark's getter is final, so it is the default that must follow the solver. */
  private[firesteel] final def showDefaultStepSize(): Unit =
    setDefault(stepSize -> solverKind.stepSize)

  /** The names of the params that were changed, though only other solvers read them. */
  private[firesteel] final def ignoredParams: Seq[String] = {
    val unread = SolverKind.all.flatMap(_.reads(this)).distinct.diff(solverKind.reads(this))
    val ofOtherSchedules = if ($(schedule) == "step") Nil else Seq(decayInterval, decayFactor)
    (unread ++ ofOtherSchedules).distinct.filter(isChanged).map(_.name)
  }
}

private[firesteel] trait SolverSetters[E] extends SolverParams with Setters[E] {
  def setSolver(value: String): E = {
    set(solver, value).showDefaultStepSize()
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

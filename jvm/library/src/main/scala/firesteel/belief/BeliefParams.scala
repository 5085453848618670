package firesteel.belief

import org.apache.spark.ml.linalg.Vector
import org.apache.spark.ml.param.shared.{HasFeaturesCol, HasOutputCol}
import org.apache.spark.ml.param.{BooleanParam, IntArrayParam, IntParam, Param}
import org.apache.spark.sql.types.{DoubleType, StructField, StructType}

import firesteel.data._
import firesteel.ml.params.{
  ChoiceParam,
  CountParam,
  ComputeSetters,
  SizesParam,
  SolverKind,
  StageParams
}
import firesteel.ml.scoring.OutputColumn
import firesteel.nn.Shape
import firesteel.nn.plan.{InputUse, Names, Plan}
import firesteel.nn.tensors.Element

/**
 * The params that a single restricted Boltzmann machine and a stack of them, a deep belief network,
 * share.
 */
private[firesteel] trait BeliefParams extends StageParams with HasFeaturesCol with HasOutputCol {
  setDefault(
    solver -> "adam",
    stepSize -> SolverKind.named("adam").stepSize,
    batchSize -> 64,
    maxIter -> 10,
    seed -> 0L,
    outputCol -> "hidden")

  final val visibleSize: IntParam = new CountParam(
    this,
    "visibleSize",
    "The number of visible units, which is the number of features. If it is unset, fit " +
      "takes it from the data.",
    least = 1)
  final def getVisibleSize: Int = $(visibleSize)

  final val visibleUnits: Param[String] = withDefault(
    "bernoulli",
    new ChoiceParam(
      this,
      "visibleUnits",
      "The type of the visible units: 'bernoulli' for features from 0 to 1, or 'gaussian' " +
        "for features with a variance of about 1.",
      "bernoulli",
      "gaussian"))
  final def getVisibleUnits: String = $(visibleUnits)

  final val gibbsSteps: IntParam = withDefault(
    1,
    new CountParam(
      this,
      "gibbsSteps",
      "The number of Gibbs sampling steps for each gradient, which is the k of CD-k " +
        "(contrastive divergence).",
      least = 1))
  final def getGibbsSteps: Int = $(gibbsSteps)

  final val persistent: BooleanParam = withDefault(
    false,
    new BooleanParam(
      this,
      "persistent",
      "Whether to use persistent contrastive divergence, in which batchSize Gibbs chains " +
        "continue from one step to the next. Otherwise the chains restart from each batch's " +
        "rows."))
  final def getPersistent: Boolean = $(persistent)

  final val freeEnergyCol: Param[String] = withDefault(
    "freeEnergy",
    new Param[String](
      this,
      "freeEnergyCol",
      "The name of the output column for the top machine's free energy, which is lower for " +
        "a more likely row. An empty name leaves the column out."))
  final def getFreeEnergyCol: String = $(freeEnergyCol)

  final val reconstructionCol: Param[String] = withDefault(
    "",
    new Param[String](
      this,
      "reconstructionCol",
      "The name of the output column for a row's reconstruction: the visible units' means, " +
        "given its hidden probabilities. An empty name leaves the column out."))
  final def getReconstructionCol: String = $(reconstructionCol)

  /** The number of hidden units in each machine, from the bottom up. */
  private[firesteel] def hiddenLayers: Seq[Int]

  private[firesteel] final def stack: MachineStack =
    MachineStack(($(visibleSize) +: hiddenLayers).toVector, $(visibleUnits) == "gaussian")

  /** The features column. It throws unless that holds vectors or arrays of numbers. */
  private[firesteel] final def features(schema: StructType): InputColumn = {
    val found = Columns.find(schema, $(featuresCol), "featuresCol")
    found.expect(Source.numbers(found).nonEmpty, Source.Numbers)
    new InputColumn(
      schema,
      InputUse(Names.Unnamed, Element.Floats, sequence = false),
      $(featuresCol))
  }

  /** Checks that a row has `visibleSize` values. Nothing is resized or normalised. */
  private[firesteel] final def preparation: Preparation =
    Preparation(Shape($(visibleSize)), "visibleSize")

  /** Reads the features. Only training insists that Bernoulli units get values from 0 to 1. */
  private[firesteel] final def sources(
      schema: StructType,
      plan: Plan,
      inTraining: Boolean): InputSources = {
    val numbers = features(schema).numbers(preparation)
    val checked =
      if (inTraining && !stack.gaussian) numbers.map(BeliefParams.requireZeroToOne) else numbers
    new InputSources(plan.inputs, Seq(checked), chosenPrecision, aligned = Nil)
  }

  /** The columns that `transform` adds, without those whose name is empty. */
  private[firesteel] final def outputColumns: Seq[OutputColumn] = {
    def vector(name: String, size: Option[Int], layer: String): OutputColumn =
      OutputColumn.plain(OutputColumn.vectorField(name, size), layer)
    nonEmptyValue(outputCol).map(vector(_, Some(hiddenLayers.last), MachineStack.Hidden)).toSeq ++
      nonEmptyValue(freeEnergyCol).map(name =>
        OutputColumn.plain(
          StructField(name, DoubleType, nullable = false),
          MachineStack.FreeEnergy)) ++
      nonEmptyValue(reconstructionCol).map(vector(_, get(visibleSize), MachineStack.Reconstruction))
  }
}

private object BeliefParams {

  /** A scaler's rounding error may leave a value just outside the range from 0 to 1. */
  private val Tolerance: Double = 1e-6

  private def requireZeroToOne(row: Vector): Vector = {
    val values = Blocks.storedValues(row)
    var at = 0
    while (at < values.length && !(values(at) < -Tolerance || values(at) > 1 + Tolerance)) at += 1
    InvalidRow.unless(
      at == values.length,
      s"A feature is ${values(at)}, but bernoulli units take values from 0 to 1. " +
        "Scale the features with MinMaxScaler, or standardise them and set " +
        "visibleUnits to gaussian.")
    row
  }
}

/** The setters that the models have as well as the estimators. */
private[firesteel] trait BeliefColumnSetters[S] extends BeliefParams with ComputeSetters[S] {
  def setFeaturesCol(value: String): S = withParam(featuresCol, value)
  def setOutputCol(value: String): S = withParam(outputCol, value)
  def setFreeEnergyCol(value: String): S = withParam(freeEnergyCol, value)
  def setReconstructionCol(value: String): S = withParam(reconstructionCol, value)
}

/** The size of a single restricted Boltzmann machine. */
private[firesteel] trait OneMachineParams extends BeliefParams {
  final val hiddenSize: IntParam =
    withDefault(256, new CountParam(this, "hiddenSize", "The number of hidden units.", least = 1))
  final def getHiddenSize: Int = $(hiddenSize)

  private[firesteel] final override def hiddenLayers: Seq[Int] = Seq($(hiddenSize))
}

/** The sizes of a deep belief network. */
private[firesteel] trait StackParams extends BeliefParams {
  final val hiddenSizes: IntArrayParam = withDefault(
    Array(256, 256),
    new SizesParam(
      this,
      "hiddenSizes",
      "The number of hidden units in each machine, from the bottom up. It must have from 1 " +
        "to 100 sizes, each above 0.",
      (sizes: Array[Int]) => sizes.nonEmpty && sizes.length <= 100 && sizes.forall(_ > 0)))
  final def getHiddenSizes: Array[Int] = $(hiddenSizes)

  private[firesteel] final override def hiddenLayers: Seq[Int] = $(hiddenSizes).toVector
}

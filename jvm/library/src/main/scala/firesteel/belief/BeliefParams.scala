package firesteel.belief

import org.apache.spark.ml.linalg.Vector
import org.apache.spark.ml.param.shared.{HasFeaturesCol, HasOutputCol}
import org.apache.spark.ml.param.{BooleanParam, IntArrayParam, IntParam, Param}
import org.apache.spark.sql.types.{DoubleType, StructField, StructType}

import firesteel.data._
import firesteel.ml.params.{
  ChoiceParam,
  CountParam,
  RunSetters,
  SizesParam,
  SolverKind,
  StageParams
}
import firesteel.ml.scoring.OutputColumn
import firesteel.nn.Shape
import firesteel.nn.plan.{InputUse, Names, Plan}
import firesteel.nn.tensors.Element

/** The params of Boltzmann machines, alone or stacked. */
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
    "The number of features. Unset, fit takes it from the data.",
    least = 1)
  final def getVisibleSize: Int = $(visibleSize)

  final val visibleUnits: Param[String] = withDefault(
    "bernoulli",
    new ChoiceParam(
      this,
      "visibleUnits",
      "'bernoulli' for features from 0 to 1, or 'gaussian' for features with a variance of about 1.",
      "bernoulli",
      "gaussian"))
  final def getVisibleUnits: String = $(visibleUnits)

  final val gibbsSteps: IntParam = withDefault(
    1,
    new CountParam(
      this,
      "gibbsSteps",
      "The steps that a chain takes for each gradient: the k of CD-k.",
      least = 1))
  final def getGibbsSteps: Int = $(gibbsSteps)

  final val persistent: BooleanParam = withDefault(
    false,
    new BooleanParam(
      this,
      "persistent",
      "Whether batchSize chains go on from step to step, instead of starting at each batch's rows."))
  final def getPersistent: Boolean = $(persistent)

  final val freeEnergyCol: Param[String] = withDefault(
    "freeEnergy",
    new Param[String](
      this,
      "freeEnergyCol",
      "The column of the top machine's free energy, which is lower for a likelier row."))
  final def getFreeEnergyCol: String = $(freeEnergyCol)

  final val reconstructionCol: Param[String] = withDefault(
    "",
    new Param[String](
      this,
      "reconstructionCol",
      "If it is set, transform adds the visible means that follow from the hidden probabilities."))
  final def getReconstructionCol: String = $(reconstructionCol)

  private[firesteel] def hiddenLayers: Seq[Int]

  private[firesteel] final def stack: MachineStack =
    MachineStack(($(visibleSize) +: hiddenLayers).toVector, $(visibleUnits) == "gaussian")

  private[firesteel] final def features(schema: StructType): InputColumn = {
    val found = Columns.find(schema, $(featuresCol), "featuresCol")
    found.expect(Source.numbers(found).nonEmpty, Source.Numbers)
    new InputColumn(
      schema,
      InputUse(Names.Unnamed, Element.Floats, sequence = false),
      $(featuresCol))
  }

  private[firesteel] final def preparation: Preparation =
    Preparation(Shape($(visibleSize)), "visibleSize")

  private[firesteel] final def sources(
      schema: StructType,
      plan: Plan,
      inTraining: Boolean): InputSources = {
    val numbers = features(schema).numbers(preparation)
    val checked =
      if (inTraining && !stack.gaussian) numbers.map(BeliefParams.fromZeroToOne) else numbers
    new InputSources(plan.inputs, Seq(checked), chosenPrecision, aligned = Nil)
  }

  private[firesteel] final def outputColumns: Seq[OutputColumn] = {
    def vector(name: String, size: Option[Int], layer: String): OutputColumn =
      OutputColumn.plain(OutputColumn.vectorField(name, size), layer)
    filled(outputCol).map(vector(_, Some(hiddenLayers.last), MachineStack.Hidden)).toSeq ++
      filled(freeEnergyCol).map(name =>
        OutputColumn.plain(
          StructField(name, DoubleType, nullable = false),
          MachineStack.FreeEnergy)) ++
      filled(reconstructionCol).map(vector(_, get(visibleSize), MachineStack.Reconstruction))
  }
}

private object BeliefParams {

  /** A scaler's rounding may leave a value just outside. */
  private val Slack: Double = 1e-6

  private def fromZeroToOne(row: Vector): Vector = {
    val values = Blocks.storedValues(row)
    var at = 0
    while (at < values.length && !(values(at) < -Slack || values(at) > 1 + Slack)) at += 1
    InvalidRow.unless(
      at == values.length,
      s"A feature is ${values(at)}, but bernoulli units take values from 0 to 1. Scale the features with MinMaxScaler, " +
        "or standardise them and set visibleUnits to gaussian.")
    row
  }
}

/** What may be set on a model too. */
private[firesteel] trait BeliefColumnSetters[S] extends BeliefParams with RunSetters[S] {
  def setFeaturesCol(value: String): S = withParam(featuresCol, value)
  def setOutputCol(value: String): S = withParam(outputCol, value)
  def setFreeEnergyCol(value: String): S = withParam(freeEnergyCol, value)
  def setReconstructionCol(value: String): S = withParam(reconstructionCol, value)
}

private[firesteel] trait OneMachineParams extends BeliefParams {
  final val hiddenSize: IntParam =
    withDefault(256, new CountParam(this, "hiddenSize", "The number of hidden units.", least = 1))
  final def getHiddenSize: Int = $(hiddenSize)

  private[firesteel] final override def hiddenLayers: Seq[Int] = Seq($(hiddenSize))
}

private[firesteel] trait StackParams extends BeliefParams {
  final val hiddenSizes: IntArrayParam = withDefault(
    Array(256, 256),
    new SizesParam(
      this,
      "hiddenSizes",
      "The hidden units of each machine, from the lowest up: from 1 to 100 sizes above 0.",
      (sizes: Array[Int]) => sizes.nonEmpty && sizes.length <= 100 && sizes.forall(_ > 0)))
  final def getHiddenSizes: Array[Int] = $(hiddenSizes)

  private[firesteel] final override def hiddenLayers: Seq[Int] = $(hiddenSizes).toVector
}

package firesteel.ml.params

import org.apache.spark.ml.param.shared._
import org.apache.spark.ml.param.Param
import org.apache.spark.sql.types.{StructField, StructType}

import firesteel.data._
import firesteel.ml.scoring.OutputColumn
import firesteel.nn._
import firesteel.nn.plan.{Input, InputUse, Names, Plan}
import firesteel.nn.tensors.Element
import firesteel.task.NetworkSpec

/**
 * The params that the `MultilayerPerceptron` and `Network` estimators and models share. These
 * stages feed their network from `featuresCol`, or from named input columns.
 */
private[firesteel] trait NeuralParams extends SupervisedParams with HasFeaturesCol
    with HasOutputCol {
  setDefault(outputCol -> "activations")

  final val outputLayer: Param[String] = new Param[String](
    this,
    "outputLayer",
    "The name of a layer or container whose activations transform adds, as a vector in " +
      "outputCol. A layer that gives a sequence adds an array with a vector for each step.")
  final def getOutputLayer: String = $(outputLayer)

  private[firesteel] def module: Module

  /** The shape of one row of each input, by name, for the inputs whose shape is known so far. */
  private[firesteel] def rowShapes: Map[String, Shape]

  /** How the rows of a numeric input are decoded, resized and normalised. */
  private[firesteel] def preparation(input: Input): Preparation

  /** Whether the network and the shapes of all its inputs are known yet. */
  private[firesteel] def isShaped: Boolean

  /** The network's inputs and their element types, which are known before any shape is. */
  private[firesteel] def inputUses: Seq[InputUse] =
    Seq(InputUse(Names.Unnamed, Element.Floats, sequence = false))

  /**
   * Whether the module of this name gives a sequence, with an output for each step, such as a
   * token. It is known before any shape is.
   */
  private[firesteel] def givesSteps(layer: String): Boolean = false

  private[firesteel] def frozenNames: Seq[String] = Nil

  private[firesteel] def standardizes: Boolean = false

  /** The value of `customLoss`, in a stage that has that param. */
  private[firesteel] def userLoss: Option[Loss] = None

  /** Refuses params of the built-in losses, which a custom loss would silently ignore. */
  private[firesteel] final def refuseBesideUserLoss(builtIn: Param[_]*): Unit =
    for (param <- builtIn if userLoss.nonEmpty) {
      require(
        !isChanged(param),
        s"${param.name} applies only to the built-in losses, but customLoss is set. " +
          s"Clear ${param.name}, and put its effect into your loss.")
    }

  private[firesteel] final def spec: NetworkSpec =
    specOf(module, rowShapes)

  /** The columns that feed the network. It throws if one is missing or has the wrong type. */
  private[firesteel] final def inputColumns(schema: StructType): Seq[InputColumn] =
    inputUses.map(new InputColumn(schema, _, $(featuresCol)))

  /** Only the columns that `plan` reads, which may run just a part of the network. */
  private[firesteel] final def inputColumns(schema: StructType, plan: Plan): Seq[InputColumn] = {
    val read = inputUses.filter(use => plan.inputs.exists(_.name == use.name))
    read.map(new InputColumn(schema, _, $(featuresCol)))
  }

  private[firesteel] final def inputSources(schema: StructType, plan: Plan): InputSources = {
    val sources = plan.inputs.zip(inputColumns(schema, plan)).map { case (input, column) =>
      if (input.isIds) column.ids(IdCheck.of(plan.graph, input))
      else column.numbers(preparation(input))
    }
    new InputSources(plan.inputs, sources, chosenPrecision, plan.aligned)
  }

  private[firesteel] final def examples(schema: StructType, labels: Option[Source]): Examples =
    new Examples(inputSources(schema, spec.plan), labels, weightOf(schema), skips)

  /** The column of `outputLayer`'s activations. */
  private[firesteel] final def activationsField: Option[StructField] = activationsVector.map {
    field =>
      if (givesSteps($(outputLayer))) OutputColumn.stepsField(field, chosenPrecision) else field
  }

  /** The field of one activation vector: a row's, or one step's if the layer gives a sequence. */
  private[firesteel] final def activationsVector: Option[StructField] =
    nonEmptyValue(outputLayer).map { layer =>
      require($(outputCol).nonEmpty, "outputLayer needs a name in outputCol.")
      OutputColumn.vectorField($(outputCol), if (isShaped) Some(sizeOf(layer)) else None)
    }

  private def sizeOf(layer: String): Int = {
    val graph = spec.graph
    val outputs = graph.outputsOf(layer)
    require(
      outputs.length == 1,
      s"The outputLayer '$layer' has several outputs. Name one of its layers.")
    graph.shapeOf(outputs.head).size
  }
}

/** The setters that the models have as well as the estimators. */
private[firesteel] trait ScoringSetters[S] extends NeuralParams with ComputeSetters[S] {
  def setOutputLayer(value: String): S = withParam(outputLayer, value)
  def setOutputCol(value: String): S = withParam(outputCol, value)
}

package firesteel.ml.params

import org.apache.spark.ml.param.{DoubleParam, Param}
import org.apache.spark.sql.types.StructType

import firesteel.data.{Columns, ResolvedColumn, Source}
import firesteel.nn.{Loss, Shape}
import firesteel.objective.{CustomObjective, Objective, Regression}

/** The params of a regressor's loss function, and of its optional output columns. */
private[firesteel] trait RegressionParams extends NeuralParams with StandardizationParams {
  final val loss: Param[String] = withDefault(
    "squaredError",
    new ChoiceParam(
      this,
      "loss",
      "The loss function, which is averaged over a row's outputs: 'squaredError', " +
        "'absoluteError' or 'huber'.",
      "squaredError",
      "absoluteError",
      "huber"))
  final def getLoss: String = $(loss)

  final val huberDelta: DoubleParam = withDefault(
    1.0,
    new NumberParam(
      this,
      "huberDelta",
      "The size of error, above 0, at which the huber loss changes from quadratic to " +
        "linear. It is in the label's units.",
      NumberRange.Positive))
  final def getHuberDelta: Double = $(huberDelta)

  final val errorCol: Param[String] = withDefault(
    "",
    new Param[String](
      this,
      "errorCol",
      "The name of the output column for each row's loss against labelCol. For an " +
        "autoencoder the loss is against the normalised features, which makes it an anomaly " +
        "score. An empty name leaves the column out."))
  final def getErrorCol: String = $(errorCol)

  final val reconstructionCol: Param[String] = withDefault(
    "",
    new Param[String](
      this,
      "reconstructionCol",
      "The name of the output column for an autoencoder's reconstruction, in the features' " +
        "original units: channelMean and channelStd are undone. An empty name leaves the " +
        "column out."))
  final def getReconstructionCol: String = $(reconstructionCol)

  private[firesteel] final def objectiveFor(output: Shape, predictsVectors: Boolean): Objective =
    userLoss.fold[Objective](new Regression(chosenLoss, output, predictsVectors)) { custom =>
      val label = custom.targetShape(output)
      val base = new Regression(Loss.SquaredError, label, predictsVectors || output.size > 1)
      new CustomObjective(base, custom, output, keepsMetric = label == output)
    }

  private[firesteel] final def chosenLoss: Loss =
    $(loss) match {
      case _ if userLoss.nonEmpty => userLoss.get
      case "huber" => Loss.Huber($(huberDelta))
      case "absoluteError" => Loss.AbsoluteError
      case _ => Loss.SquaredError
    }

  /** Whether the label is the features column. If not, it throws when `reconstructionCol` is set. */
  private[firesteel] final def isAutoencoder: Boolean = {
    val readsItself = $(labelCol).equalsIgnoreCase($(featuresCol)) && inputUses.exists(use =>
      !use.isNamed && !use.isIds)
    require(
      readsItself || nonEmptyValue(reconstructionCol).isEmpty,
      "reconstructionCol is for an autoencoder. Set labelCol to the same column as featuresCol.")
    readsItself
  }

  /** The label column, or `None` for an autoencoder, whose label is the features. */
  private[firesteel] final def labelColumn(schema: StructType): Option[ResolvedColumn] = {
    val label = Columns.find(schema, $(labelCol), "labelCol")
    val readsFeatures = inputUses.exists(use => !use.isNamed && !use.isIds)
    def features: ResolvedColumn = Columns.find(schema, $(featuresCol), "featuresCol")
    if (readsFeatures && label.reference == features.reference) None
    else Some(Regression.checked(label))
  }

  /** The reader of the labels, or `None` for an autoencoder, whose output size it checks. */
  private[firesteel] final def labelsOf(
      schema: StructType,
      objective: Objective): Option[Source] = {
    val found = labelColumn(schema)
    def input: Shape = spec.graph.inputs.head.shape
    require(
      found.nonEmpty || !spec.graph.inputs.head.valueType.sequence,
      "The label is the features, which are sequences, but a network gives one vector for each row. " +
        "Cut them into windows of one length, and give those as flat rows.")
    require(
      found.nonEmpty || input.size == objective.targetShape.size,
      s"The label is the features, of shape $input, but the network gives " +
        s"${objective.targetShape}. Make their sizes equal.")
    found.map(objective.labels)
  }
}

/** The setters that a regressor's model has as well as the estimator. */
private[firesteel] trait RowErrorSetters[S] extends RegressionParams with Setters[S] {
  def setErrorCol(value: String): S = withParam(errorCol, value)
  def setReconstructionCol(value: String): S = withParam(reconstructionCol, value)
}

private[firesteel] trait RegressionSetters[E] extends RowErrorSetters[E] {
  def setLoss(value: String): E = withParam(loss, value)
  def setHuberDelta(value: Double): E = withParam(huberDelta, value)
}

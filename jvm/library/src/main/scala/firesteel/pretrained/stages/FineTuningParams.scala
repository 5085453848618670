package firesteel.pretrained.stages

import org.apache.spark.ml.classification.FiresteelShim
import org.apache.spark.ml.param.{BooleanParam, Param, StringArrayParam}
import org.apache.spark.sql.types.{DoubleType, StructField, StructType}

import firesteel.data.{Columns, Source}
import firesteel.ml.params.{NamesParam, StageParams, SupervisedParams}
import firesteel.nn.{Loss, Shape}
import firesteel.objective.Regression
import firesteel.pretrained.families.Family

/** The params of fine-tuning a published model. */
private[firesteel] trait FineTuningParams extends StageParams {
  setDefault(
    solver -> "adam",
    seed -> 0L,
    batchSize -> 32,
    schedule -> "cosine",
    warmupFraction -> 0.1,
    weightDecay -> 0.01,
    maxGradNorm -> 1.0)

  clearDefaultsChosenByFit()

  final val baseModel: Param[String] = new Param[String](
    this,
    "baseModel",
    "The model to start from: a folder on any Hadoop file system, or an id on the Hub, which may " +
      "end in @revision. A classifier or a regressor gives it a new head.")
  final def getBaseModel: String = $(baseModel)

  final val frozen: StringArrayParam = withDefault(
    Array.empty[String],
    new NamesParam(
      this,
      "frozen",
      s"The parts that are not trained, as describe names them, such as '${Family.Backbone}.embeddings'. " +
        s"In a classifier or a regressor, freezing '${Family.Backbone}' trains only a linear head, on " +
        "cached embeddings.",
      (names: Array[String]) => names.forall(_.stripSuffix(".").nonEmpty)))
  final def getFrozen: Array[String] = $(frozen)

  /**
   * `fit` chooses the epochs and the step size from the model and the rows, so these show no
   * default. A reader calls this again, because an earlier release saved one.
   */
  private[firesteel] final def clearDefaultsChosenByFit(): this.type = {
    Seq[Param[_]](maxIter, stepSize).foreach(FiresteelShim.clearDefault(this, _))
    this
  }
}

/** The params of `TextRegressor` and its model. */
private[firesteel] trait TextRegressionParams
    extends FineTuningParams
    with SupervisedParams
    with TextPairParams {

  private[firesteel] final def regression: Regression =
    new Regression(Loss.SquaredError, Shape(1), predictsVectors = false)

  /** The labels in their own units. It throws unless their column is numeric. */
  private[firesteel] final def labelsIn(schema: StructType): Source = {
    val found = Columns.find(schema, $(labelCol), "labelCol")
    regression.labels(found.expect(found.isNumeric, "numeric", "For classes, use TextClassifier."))
  }

  /** It is nullable, because a null text gives a null prediction. */
  private[firesteel] final def predictionField: Option[StructField] =
    nonEmptyValue(predictionCol).map(StructField(_, DoubleType))
}

/** The params of fine-tuning a published model of images. */
private[firesteel] trait ImageFineTuningParams extends FineTuningParams with ImageInputParams {
  final val augment: BooleanParam = new BooleanParam(
    this,
    "augment",
    "Whether training sees random crops of the images, half of them mirrored. If unset, " +
      "it does unless the whole backbone is frozen.")
  final def getAugment: Boolean = $(augment)
}

package firesteel.ml

import org.apache.spark.ml.Model
import org.apache.spark.ml.param.{Param, ParamMap}
import org.apache.spark.ml.util.{Identifiable, MLReadable, MLReader, MLWritable, MLWriter}
import org.apache.spark.sql.types.{DoubleType, StructField, StructType}
import org.apache.spark.sql.{DataFrame, Dataset, SparkSession}

import firesteel.ml.classification.TypedLabelModel
import firesteel.ml.scoring.OutputColumn
import firesteel.nn.Module
import firesteel.nn.io.NetworkWeights
import firesteel.objective.Classification
import firesteel.pretrained._
import firesteel.pretrained.families.Family
import firesteel.pretrained.files.{ModelFiles, ModelFolder}
import firesteel.pretrained.stages.{
  ExportedFolder,
  ImageFineTuningParams,
  PretrainedStage,
  TextPairParams,
  FineTuningParams
}
import firesteel.tabular.encoding.ClassTarget

/**
 * A published model with a classification head, which is either the publisher's or one from
 * fine-tuning.
 */
sealed abstract class PublishedClassificationModel[
    M <: PublishedClassificationModel[M]] private[firesteel] ()
    extends Model[M]
    with TypedLabelModel[M]
    with FineTuningParams
    with MLWritable {

  final val scoreCol: Param[String] = withDefault(
    "",
    new Param[String](
      this,
      "scoreCol",
      "For a model with one output, such as a reranker: the column of its score, as a double."))
  final def getScoreCol: String = $(scoreCol)

  def setScoreCol(value: String): M = withParam(scoreCol, value)
  def setPredictionCol(value: String): M = withParam(predictionCol, value)
  def setRawPredictionCol(value: String): M = withParam(rawPredictionCol, value)
  def setProbabilityCol(value: String): M = withParam(probabilityCol, value)
  def setPredictedLabelCol(value: String): M = withParam(predictedLabelCol, value)
  def setThresholds(value: Array[Double]): M = withParam(thresholds, value)

  /**
   * Writes a new folder, on any Hadoop file system, that `pretrained` loads, and so does the
   * library that the model came from: `transformers` or `timm`.
   */
  def savePretrained(path: String): Unit = ExportedFolder.write(
    path,
    exportedFiles,
    PretrainedWeights.withHead(modelSpec.family, learned.vectors(spec.graph)))

  override def transformSchema(schema: StructType): StructType = scoredSchema(schema)
  override def transform(dataset: Dataset[_]): DataFrame = scored(dataset)

  override def toString: String =
    s"${getClass.getSimpleName}: uid=$uid, model=${modelSpec.files.model}, " +
      (if (isRegression) "regression" else s"numClasses=$numClasses")

  private[firesteel] def modelSpec: ModelSpec
  private[firesteel] def exportedFiles: ModelFiles = modelSpec.exportedFiles

  private[firesteel] final override def takesIndices: Boolean = true

  @transient
  private lazy val head: Head = modelSpec.head

  private[firesteel] final def module: Module = modelSpec.classifier(training = false)

  private def isRegression: Boolean = Head.isRegression(modelSpec.family.config)

  /**
   * Checks a model that has just been read from its publisher's files, and sets the defaults that
   * depend on them.
   */
  private[firesteel] final def withPublishedDefaults(): this.type = {
    ScoreActivation.check(modelSpec.files, head)
    if (head.outputs == 1) setDefault(scoreCol -> "score")
    this
  }

  private[firesteel] final override def target: ClassTarget = {
    require(
      !isRegression,
      s"The model '${modelSpec.files.model}' has regression as its problem_type, and so no classes. " +
        "Its prediction is the value, which RegressionEvaluator can measure.")
    head.target
  }

  private[firesteel] final override def classification: Classification = {
    val decider = head.decider
    thresholdsFor(head.target).foreach(decider.checkThresholds)
    decider
  }

  /** The output columns. They are nullable, because a null input gives null outputs. */
  private[firesteel] final override def added: Seq[OutputColumn] = {
    val scores = head.scores
    val columns =
      (if (isRegression) valueColumns else classColumns) ++ nonEmptyValue(scoreCol).map(scoreColumn)
    columns.map(column =>
      OutputColumn(column.field.copy(nullable = true), scores.andThen(column.value)))
  }

  private def valueColumns: Seq[OutputColumn] =
    nonEmptyValue(rawPredictionCol).map(OutputColumn.rawScores(_, head.decider)).toSeq ++
      nonEmptyValue(predictionCol).map(name => OutputColumn.plain(StructField(name, DoubleType)))

  private def scoreColumn(name: String): OutputColumn = {
    require(
      head.outputs == 1,
      s"scoreCol is for a model with one output, and '${modelSpec.files.model}' has ${head.outputs}. " +
        "Leave it empty, and read probability.")
    val activation = ScoreActivation.of(modelSpec.files)
    OutputColumn(StructField(name, DoubleType), logits => activation(logits(0)))
  }
}

private object PublishedClassificationModel {
  def weights(folder: ModelFolder, modelSpec: ModelSpec): NetworkWeights = {
    val graph = PretrainedStage.graphOf(modelSpec.classifier(training = false), modelSpec)
    PretrainedWeights.read(
      folder,
      modelSpec.family,
      graph,
      Seq(Family.Backbone, Family.Head),
      Map.empty)
  }
}

/** Classifies a column of strings, or pairs of them. */
final class TextClassificationModel private[firesteel] (
    override val uid: String,
    private[firesteel] val modelSpec: TextModelSpec,
    private[firesteel] val learned: NetworkWeights)
    extends PublishedClassificationModel[TextClassificationModel]
    with TextPairParams
    with PretrainedStage[TextModelSpec] {

  def setInputCol(value: String): TextClassificationModel = withParam(inputCol, value)
  def setPairCol(value: String): TextClassificationModel = withParam(pairCol, value)
  def setMaxLength(value: Int): TextClassificationModel = withParam(maxLength, value)

  /** The more classes there are, the more often the best two are close enough to be swapped. */
  private[firesteel] override def suitsBFloat16: Boolean =
    super.suitsBFloat16 && modelSpec.head.outputs <= 2

  override def write: MLWriter = wholeWriter

  override def copy(extra: ParamMap): TextClassificationModel =
    copiedTo(new TextClassificationModel(uid, modelSpec, learned), extra).setParent(parent)

  private[firesteel] override def exportedFiles: ModelFiles =
    modelSpec.exportedFilesFor(lengthFor(modelSpec))
}

object TextClassificationModel extends MLReadable[TextClassificationModel] {

  /**
   * Loads a model from a folder on any Hadoop file system, or from Hugging Face's Hub by its id,
   * which may end in `@revision`.
   */
  def pretrained(name: String): TextClassificationModel =
    PretrainedStage.from(SparkSession.active, name) { folder =>
      val modelSpec = TextModelSpec.read(folder, embeds = false)
      val learned = PublishedClassificationModel.weights(folder, modelSpec)
      new TextClassificationModel(
        Identifiable.randomUID("txtc"),
        modelSpec,
        learned).withPublishedDefaults()
    }

  override def read: MLReader[TextClassificationModel] =
    PretrainedStage.reader[
      TextModelSpec,
      TextClassificationModel](classOf[TextClassificationModel])(
      new TextModelSpec(_))(new TextClassificationModel(_, _, _))

  override def load(path: String): TextClassificationModel = super.load(path)
}

/** Classifies a column of encoded images, or of Spark's image structs. */
final class ImageClassificationModel private[firesteel] (
    override val uid: String,
    private[firesteel] val modelSpec: ImageModelSpec,
    private[firesteel] val learned: NetworkWeights)
    extends PublishedClassificationModel[ImageClassificationModel]
    with ImageFineTuningParams
    with PretrainedStage[ImageModelSpec] {

  def setInputCol(value: String): ImageClassificationModel = withParam(inputCol, value)
  def setApplyExifOrientation(value: Boolean): ImageClassificationModel =
    withParam(applyExifOrientation, value)

  /** Among a thousand classes the best two are often close, and bfloat16 swaps them in 1.5% of rows. */
  private[firesteel] override def suitsBFloat16: Boolean = false

  override def write: MLWriter = wholeWriter

  override def copy(extra: ParamMap): ImageClassificationModel =
    copiedTo(new ImageClassificationModel(uid, modelSpec, learned), extra).setParent(parent)
}

object ImageClassificationModel extends MLReadable[ImageClassificationModel] {

  /**
   * Loads a model from a folder on any Hadoop file system, or from Hugging Face's Hub by its id,
   * which may end in `@revision`.
   */
  def pretrained(name: String): ImageClassificationModel =
    PretrainedStage.from(SparkSession.active, name) { folder =>
      val modelSpec = ImageNet.withClassNames(ImageModelSpec.read(folder))
      val learned = PublishedClassificationModel.weights(folder, modelSpec)
      new ImageClassificationModel(
        Identifiable.randomUID("imgc"),
        modelSpec,
        learned).withPublishedDefaults()
    }

  override def read: MLReader[ImageClassificationModel] =
    PretrainedStage.reader[
      ImageModelSpec,
      ImageClassificationModel](classOf[ImageClassificationModel])(
      new ImageModelSpec(_))(new ImageClassificationModel(_, _, _))

  override def load(path: String): ImageClassificationModel = super.load(path)
}

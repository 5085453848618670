package firesteel.ml

import java.io.IOException

import org.apache.hadoop.fs.Path
import org.apache.spark.ml.Model
import org.apache.spark.ml.param.{Param, ParamMap}
import org.apache.spark.ml.util.{Identifiable, MLReadable, MLReader, MLWritable, MLWriter}
import org.apache.spark.sql.types.{DoubleType, StructField, StructType}
import org.apache.spark.sql.{DataFrame, Dataset, SparkSession}

import firesteel.DurableFile
import firesteel.ml.classification.Labelling
import firesteel.ml.persistence.{SafeOverwrite, WeightFiles}
import firesteel.ml.scoring.OutputColumn
import firesteel.nn.Module
import firesteel.nn.io.Learned
import firesteel.objective.Classification
import firesteel.pretrained._
import firesteel.pretrained.families.Family
import firesteel.pretrained.files.{ModelFiles, ModelFolder, StoredTensors}
import firesteel.pretrained.stages.{ImageTuningParams, Published, TextPairParams, TuningParams}
import firesteel.tabular.encoding.ClassTarget

/** A published model with a head: the publisher's own, or one from fine-tuning. */
sealed abstract class PublishedClassificationModel[
    M <: PublishedClassificationModel[M]] private[firesteel] ()
    extends Model[M]
    with Labelling[M]
    with TuningParams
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
  def savePretrained(path: String): Unit = {
    val files = WeightFiles.fileSystem(SparkSession.active, path)
    if (files.exists(new Path(path)))
      throw new IOException(s"Path $path already exists. Give a new one.")
    SafeOverwrite(files, new Path(path)) { folder =>
      val described = published
      for (name <- described.contents.keys) {
        // Python would not read the byte order mark that an editor may have added.
        val content = ModelFiles.written(described.json(name).node)
        DurableFile.create(files, new Path(folder, name))(_.write(content))
      }
      DurableFile.create(files, new Path(folder, StoredTensors.FileName)) {
        Checkpoint.write(_, blueprint.family, spec.graph, learned)
      }
    }
  }

  override def transformSchema(schema: StructType): StructType = scoredSchema(schema)
  override def transform(dataset: Dataset[_]): DataFrame = scored(dataset)

  override def toString: String =
    s"${getClass.getSimpleName}: uid=$uid, model=${blueprint.files.model}, " +
      (if (isRegression) "regression" else s"numClasses=$numClasses")

  private[firesteel] def blueprint: ModelSpec
  private[firesteel] def published: ModelFiles = blueprint.published

  private[firesteel] final override def takesIndices: Boolean = true

  @transient
  private lazy val head: Head = blueprint.head

  private[firesteel] final def module: Module = blueprint.classifier(training = false)

  private def isRegression: Boolean = Head.isRegression(blueprint.family.config)

  /** For a model that was just read from its publisher's files. */
  private[firesteel] final def asPublished(): this.type = {
    ScoreActivation.check(blueprint.files, head)
    if (head.outputs == 1) setDefault(scoreCol -> "score")
    this
  }

  private[firesteel] final override def target: ClassTarget = {
    require(
      !isRegression,
      s"The model '${blueprint.files.model}' has regression as its problem_type, and so no classes. " +
        "Its prediction is the value, which RegressionEvaluator can measure.")
    head.target
  }

  private[firesteel] final override def classification: Classification = {
    val own = head.decider
    thresholdsFor(head.target).foreach(own.checkThresholds)
    own
  }

  /** A row without an input has nulls. */
  private[firesteel] final override def added: Seq[OutputColumn] = {
    val scores = head.scores
    val columns =
      (if (isRegression) valueColumns else classColumns) ++ filled(scoreCol).map(scoreColumn)
    columns.map(column =>
      OutputColumn(column.field.copy(nullable = true), scores.andThen(column.value)))
  }

  private def valueColumns: Seq[OutputColumn] =
    filled(rawPredictionCol).map(OutputColumn.rawScores(_, head.decider)).toSeq ++
      filled(predictionCol).map(name => OutputColumn.plain(StructField(name, DoubleType)))

  private def scoreColumn(name: String): OutputColumn = {
    require(
      head.outputs == 1,
      s"scoreCol is for a model with one output, and '${blueprint.files.model}' has ${head.outputs}. " +
        "Leave it empty, and read probability.")
    val activation = ScoreActivation.of(blueprint.files)
    OutputColumn(StructField(name, DoubleType), logits => activation(logits(0)))
  }
}

private object PublishedClassificationModel {
  def weights(folder: ModelFolder, blueprint: ModelSpec): Learned = {
    val graph = Published.graphOf(blueprint.classifier(training = false), blueprint)
    Checkpoint.read(folder, blueprint.family, graph, Seq(Family.Backbone, Family.Head), Map.empty)
  }
}

/** Classifies a column of strings, or pairs of them. */
final class TextClassificationModel private[firesteel] (
    override val uid: String,
    private[firesteel] val blueprint: TextModelSpec,
    private[firesteel] val learned: Learned)
    extends PublishedClassificationModel[TextClassificationModel]
    with TextPairParams
    with Published[TextModelSpec] {

  def setInputCol(value: String): TextClassificationModel = withParam(inputCol, value)
  def setPairCol(value: String): TextClassificationModel = withParam(pairCol, value)
  def setMaxLength(value: Int): TextClassificationModel = withParam(maxLength, value)

  override def write: MLWriter = wholeWriter

  override def copy(extra: ParamMap): TextClassificationModel =
    copiedTo(new TextClassificationModel(uid, blueprint, learned), extra).setParent(parent)

  private[firesteel] override def published: ModelFiles = blueprint.cutting(lengthFor(blueprint))
}

object TextClassificationModel extends MLReadable[TextClassificationModel] {

  /**
   * `name` is a folder on any Hadoop file system, or an id on the Hub, which may end in
   * `@revision`.
   */
  def pretrained(name: String): TextClassificationModel =
    Published.from(SparkSession.active, name) { folder =>
      val blueprint = TextModelSpec.read(folder, embeds = false)
      val learned = PublishedClassificationModel.weights(folder, blueprint)
      new TextClassificationModel(Identifiable.randomUID("txtc"), blueprint, learned).asPublished()
    }

  override def read: MLReader[TextClassificationModel] =
    Published.reader[TextModelSpec, TextClassificationModel](classOf[TextClassificationModel])(
      new TextModelSpec(_))(new TextClassificationModel(_, _, _))

  override def load(path: String): TextClassificationModel = super.load(path)
}

/** Classifies a column of encoded images, or of Spark's own. */
final class ImageClassificationModel private[firesteel] (
    override val uid: String,
    private[firesteel] val blueprint: ImageModelSpec,
    private[firesteel] val learned: Learned)
    extends PublishedClassificationModel[ImageClassificationModel]
    with ImageTuningParams
    with Published[ImageModelSpec] {

  def setInputCol(value: String): ImageClassificationModel = withParam(inputCol, value)
  def setApplyExifOrientation(value: Boolean): ImageClassificationModel =
    withParam(applyExifOrientation, value)

  override def write: MLWriter = wholeWriter

  override def copy(extra: ParamMap): ImageClassificationModel =
    copiedTo(new ImageClassificationModel(uid, blueprint, learned), extra).setParent(parent)
}

object ImageClassificationModel extends MLReadable[ImageClassificationModel] {

  /**
   * `name` is a folder on any Hadoop file system, or an id on the Hub, which may end in
   * `@revision`.
   */
  def pretrained(name: String): ImageClassificationModel =
    Published.from(SparkSession.active, name) { folder =>
      val blueprint = ImageNet.named(ImageModelSpec.read(folder))
      val learned = PublishedClassificationModel.weights(folder, blueprint)
      new ImageClassificationModel(Identifiable.randomUID("imgc"), blueprint, learned).asPublished()
    }

  override def read: MLReader[ImageClassificationModel] =
    Published.reader[ImageModelSpec, ImageClassificationModel](classOf[ImageClassificationModel])(
      new ImageModelSpec(_))(new ImageClassificationModel(_, _, _))

  override def load(path: String): ImageClassificationModel = super.load(path)
}

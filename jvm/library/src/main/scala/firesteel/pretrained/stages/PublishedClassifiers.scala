package firesteel.ml

import java.io.IOException

import org.apache.hadoop.fs.Path
import org.apache.spark.ml.Model
import org.apache.spark.ml.param.ParamMap
import org.apache.spark.ml.util.{Identifiable, MLReadable, MLReader, MLWritable, MLWriter}
import org.apache.spark.sql.types.StructType
import org.apache.spark.sql.{DataFrame, Dataset, SparkSession}

import firesteel.DurableFile
import firesteel.ml.persistence.{SafeOverwrite, WeightFiles}
import firesteel.ml.scoring.OutputColumn
import firesteel.nn.{Learned, Module}
import firesteel.objective.Classification
import firesteel.pretrained._
import firesteel.tabular.ClassTarget

/** A published model with a head: the publisher's own, or one from fine-tuning. */
sealed abstract class PublishedClassificationModel[
    M <: PublishedClassificationModel[M]] private[ml] ()
    extends Model[M]
    with Labelling[M]
    with TuningParams
    with MLWritable {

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
      for ((name, content) <- published.contents) {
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
    s"${getClass.getSimpleName}: uid=$uid, model=${blueprint.files.model}, numClasses=$numClasses"

  private[ml] def blueprint: Blueprint
  private[ml] def published: ModelFiles = blueprint.published

  private[ml] final override def takesIndices: Boolean = true

  @transient
  private lazy val head: Head = blueprint.head

  private[ml] final def module: Module = blueprint.classifier(training = false)

  private[ml] final override def target: ClassTarget = head.target

  private[ml] final override def classification: Classification = {
    val own = head.decider
    get(thresholds).foreach(own.checkThresholds)
    own
  }

  /** A row without an input has nulls. */
  private[ml] final override def added: Seq[OutputColumn] = {
    val scores = head.scores
    classColumns.map(own =>
      OutputColumn(own.field.copy(nullable = true), scores.andThen(own.value)))
  }
}

private object PublishedClassificationModel {
  def weights(folder: ModelFolder, blueprint: Blueprint): Learned = {
    val graph = Published.graphOf(blueprint.classifier(training = false), blueprint)
    Checkpoint.read(folder, blueprint.family, graph, Seq(Family.Backbone, Family.Head), Map.empty)
  }
}

/** Classifies a column of strings, or pairs of them. */
final class TextClassificationModel private[ml] (
    override val uid: String,
    private[ml] val blueprint: TextBlueprint,
    private[ml] val learned: Learned)
    extends PublishedClassificationModel[TextClassificationModel]
    with TextPairParams
    with Published[TextBlueprint] {

  def setInputCol(value: String): TextClassificationModel = withParam(inputCol, value)
  def setPairCol(value: String): TextClassificationModel = withParam(pairCol, value)
  def setMaxLength(value: Int): TextClassificationModel = withParam(maxLength, value)

  override def write: MLWriter = wholeWriter

  override def copy(extra: ParamMap): TextClassificationModel =
    copiedTo(new TextClassificationModel(uid, blueprint, learned), extra).setParent(parent)

  private[ml] override def published: ModelFiles = blueprint.cutting(lengthFor(blueprint))
}

object TextClassificationModel extends MLReadable[TextClassificationModel] {

  /**
   * `name` is a folder on any Hadoop file system, or an id on the Hub, which may end in
   * `@revision`.
   */
  def pretrained(name: String): TextClassificationModel =
    Published.from(SparkSession.active, name) { folder =>
      val blueprint = TextBlueprint.read(folder, embeds = false)
      val learned = PublishedClassificationModel.weights(folder, blueprint)
      new TextClassificationModel(Identifiable.randomUID("txtc"), blueprint, learned)
    }

  override def read: MLReader[TextClassificationModel] =
    Published.reader[TextBlueprint, TextClassificationModel](classOf[TextClassificationModel])(
      new TextBlueprint(_))(new TextClassificationModel(_, _, _))

  override def load(path: String): TextClassificationModel = super.load(path)
}

/** Classifies a column of encoded images, or of Spark's own. */
final class ImageClassificationModel private[ml] (
    override val uid: String,
    private[ml] val blueprint: ImageBlueprint,
    private[ml] val learned: Learned)
    extends PublishedClassificationModel[ImageClassificationModel]
    with ImageTuningParams
    with Published[ImageBlueprint] {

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
      val blueprint = ImageBlueprint.read(folder)
      val learned = PublishedClassificationModel.weights(folder, blueprint)
      new ImageClassificationModel(Identifiable.randomUID("imgc"), blueprint, learned)
    }

  override def read: MLReader[ImageClassificationModel] =
    Published.reader[ImageBlueprint, ImageClassificationModel](classOf[ImageClassificationModel])(
      new ImageBlueprint(_))(new ImageClassificationModel(_, _, _))

  override def load(path: String): ImageClassificationModel = super.load(path)
}

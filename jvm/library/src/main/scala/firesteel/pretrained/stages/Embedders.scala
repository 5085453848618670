package firesteel.ml

import org.apache.spark.ml.Transformer
import org.apache.spark.ml.param.shared.HasOutputCol
import org.apache.spark.ml.param.{Param, ParamMap}
import org.apache.spark.ml.util.{Identifiable, MLReadable, MLReader, MLWritable, MLWriter}
import org.apache.spark.sql.types.{ArrayType, FloatType, StructField, StructType}
import org.apache.spark.sql.{DataFrame, Dataset, SparkSession}

import firesteel.ml.params.ComputeSetters
import firesteel.ml.scoring.OutputColumn
import firesteel.nn.Module
import firesteel.nn.io.Learned
import firesteel.nn.plan.Report
import firesteel.pretrained._
import firesteel.pretrained.families.Family
import firesteel.pretrained.stages.{PictureParams, Published, TextParams}

/** Adds a published model's vector for each row. Any number of threads may score with it. */
sealed abstract class Embedder[S] private[firesteel] ()
    extends Transformer
    with Transforming
    with ComputeSetters[S]
    with HasOutputCol
    with MLWritable {
  setDefault(outputCol -> "embedding")

  def setOutputCol(value: String): S = withParam(outputCol, value)

  /** The number of values in an embedding. */
  def numOutputs: Int = scorer.spec.outputShape.size

  /** A table of the network's steps. */
  def describe: String = Report.description(spec.plan, batchSize = 1, spec.precision)

  override def transformSchema(schema: StructType): StructType = scoredSchema(schema)
  override def transform(dataset: Dataset[_]): DataFrame = scored(dataset)

  private[firesteel] final override def added: Seq[OutputColumn] = filled(outputCol).toSeq.map {
    name =>
      OutputColumn(StructField(name, ArrayType(FloatType, containsNull = false)), Embedder.rounded)
  }
}

private object Embedder {
  private val rounded: Array[Double] => Any = values => {
    val floats = new Array[Float](values.length)
    for (at <- floats.indices) floats(at) = values(at).toFloat
    floats
  }
}

/** Embeds a column of strings, pooled and normalised as the model's own files say. */
final class TextEmbedder private (
    override val uid: String,
    private[firesteel] val blueprint: TextModelSpec,
    private[firesteel] val learned: Learned)
    extends Embedder[TextEmbedder]
    with TextParams
    with Published[TextModelSpec] {

  val promptName: Param[String] = withDefault(
    "",
    new Param[String](
      this,
      "promptName",
      "Which of the model's own prompts goes before each text. Empty, it is the model's default, if any."))
  def getPromptName: String = $(promptName)

  val prompt: Param[String] =
    new Param[String](
      this,
      "prompt",
      "A text that goes before each text, in place of the model's own prompts.")
  def getPrompt: String = $(prompt)

  def setInputCol(value: String): TextEmbedder = withParam(inputCol, value)
  def setMaxLength(value: Int): TextEmbedder = withParam(maxLength, value)
  def setPromptName(value: String): TextEmbedder = withParam(promptName, value)
  def setPrompt(value: String): TextEmbedder = withParam(prompt, value)

  override def write: MLWriter = wholeWriter

  override def copy(extra: ParamMap): TextEmbedder =
    copiedTo(new TextEmbedder(uid, blueprint, learned), extra)

  override def toString: String = s"TextEmbedder: uid=$uid, model=${blueprint.files.model}"

  private[firesteel] override def module: Module = blueprint.embedder(promptFor(blueprint))

  private[firesteel] override def promptFor(own: TextModelSpec): String =
    get(prompt).getOrElse(SentenceModules.prompt(own.files, filled(promptName)))
}

object TextEmbedder extends MLReadable[TextEmbedder] {

  /**
   * `name` is a folder on any Hadoop file system, or an id on the Hub, which may end in
   * `@revision`.
   */
  def pretrained(name: String): TextEmbedder = Published.from(SparkSession.active, name) { folder =>
    val blueprint = TextModelSpec.read(folder, embeds = true)
    val graph = Published.graphOf(blueprint.embedder(""), blueprint)
    val learned = Checkpoint.read(
      folder,
      blueprint.family,
      graph,
      Seq(Family.Backbone),
      blueprint.sentences.folders)
    new TextEmbedder(Identifiable.randomUID("txte"), blueprint, learned)
  }

  override def read: MLReader[TextEmbedder] =
    Published.reader[
      TextModelSpec,
      TextEmbedder](classOf[TextEmbedder])(new TextModelSpec(_))(new TextEmbedder(_, _, _))

  override def load(path: String): TextEmbedder = super.load(path)
}

/** Embeds a column of encoded images, or of Spark's own, prepared as the model's files say. */
final class ImageEmbedder private (
    override val uid: String,
    private[firesteel] val blueprint: ImageModelSpec,
    private[firesteel] val learned: Learned)
    extends Embedder[ImageEmbedder]
    with PictureParams
    with Published[ImageModelSpec] {

  def setInputCol(value: String): ImageEmbedder = withParam(inputCol, value)
  def setApplyExifOrientation(value: Boolean): ImageEmbedder =
    withParam(applyExifOrientation, value)

  override def write: MLWriter = wholeWriter

  override def copy(extra: ParamMap): ImageEmbedder =
    copiedTo(new ImageEmbedder(uid, blueprint, learned), extra)

  override def toString: String = s"ImageEmbedder: uid=$uid, model=${blueprint.files.model}"

  private[firesteel] override def module: Module = blueprint.embedder
}

object ImageEmbedder extends MLReadable[ImageEmbedder] {

  /**
   * `name` is a folder on any Hadoop file system, or an id on the Hub, which may end in
   * `@revision`.
   */
  def pretrained(name: String): ImageEmbedder =
    Published.from(SparkSession.active, name) { folder =>
      val blueprint = ImageModelSpec.read(folder)
      val graph = Published.graphOf(blueprint.embedder, blueprint)
      val learned =
        Checkpoint.read(folder, blueprint.family, graph, Seq(Family.Backbone), Map.empty)
      new ImageEmbedder(Identifiable.randomUID("imge"), blueprint, learned)
    }

  override def read: MLReader[ImageEmbedder] =
    Published.reader[
      ImageModelSpec,
      ImageEmbedder](classOf[ImageEmbedder])(new ImageModelSpec(_))(new ImageEmbedder(_, _, _))

  override def load(path: String): ImageEmbedder = super.load(path)
}

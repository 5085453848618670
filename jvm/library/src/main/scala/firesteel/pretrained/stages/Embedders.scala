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
import firesteel.nn.io.NetworkWeights
import firesteel.nn.plan.Report
import firesteel.pretrained._
import firesteel.pretrained.families.Family
import firesteel.pretrained.stages.{ImageInputParams, PretrainedStage, TextParams}

/**
 * Adds a column with a published model's embedding of each row. Any number of threads may score
 * with it.
 */
sealed abstract class Embedder[S] private[firesteel] ()
    extends Transformer
    with NetworkTransformer
    with ComputeSetters[S]
    with HasOutputCol
    with MLWritable {
  setDefault(outputCol -> "embedding")

  def setOutputCol(value: String): S = withParam(outputCol, value)

  /** The number of values in an embedding. */
  def numOutputs: Int = scorer.spec.outputShape.size

  /** A table of the network's layers. */
  def describe: String = Report.description(spec.plan, batchSize = 1, spec.localPrecision)

  override def transformSchema(schema: StructType): StructType = scoredSchema(schema)
  override def transform(dataset: Dataset[_]): DataFrame = scored(dataset)

  private[firesteel] final override def added: Seq[OutputColumn] =
    nonEmptyValue(outputCol).toSeq.map {
      name =>
        OutputColumn(
          StructField(name, ArrayType(FloatType, containsNull = false)),
          Embedder.toFloats)
    }
}

private object Embedder {
  private val toFloats: Array[Double] => Any = values => {
    val floats = new Array[Float](values.length)
    for (at <- floats.indices) floats(at) = values(at).toFloat
    floats
  }
}

/** Embeds a column of strings, pooled and normalised as the model's own files say. */
final class TextEmbedder private (
    override val uid: String,
    private[firesteel] val modelSpec: TextModelSpec,
    private[firesteel] val learned: NetworkWeights)
    extends Embedder[TextEmbedder]
    with TextParams
    with PretrainedStage[TextModelSpec] {

  val promptName: Param[String] = withDefault(
    "",
    new Param[String](
      this,
      "promptName",
      "Which of the model's own prompts goes before each text. If empty, the model's default prompt is used, if it has one."))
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
    copiedTo(new TextEmbedder(uid, modelSpec, learned), extra)

  override def toString: String = s"TextEmbedder: uid=$uid, model=${modelSpec.files.model}"

  private[firesteel] override def module: Module = modelSpec.embedder(promptFor(modelSpec))

  private[firesteel] override def promptFor(modelSpec: TextModelSpec): String =
    get(prompt).getOrElse(SentenceModules.prompt(modelSpec.files, nonEmptyValue(promptName)))
}

object TextEmbedder extends MLReadable[TextEmbedder] {

  /**
   * Loads a model from a folder on any Hadoop file system, or from Hugging Face's Hub by its id,
   * which may end in `@revision`.
   */
  def pretrained(name: String): TextEmbedder =
    PretrainedStage.from(SparkSession.active, name) { folder =>
      val modelSpec = TextModelSpec.read(folder, embeds = true)
      val graph = PretrainedStage.graphOf(modelSpec.embedder(""), modelSpec)
      val learned = PretrainedWeights.read(
        folder,
        modelSpec.family,
        graph,
        Seq(Family.Backbone),
        modelSpec.sentences.folders)
      new TextEmbedder(Identifiable.randomUID("txte"), modelSpec, learned)
    }

  override def read: MLReader[TextEmbedder] =
    PretrainedStage.reader[
      TextModelSpec,
      TextEmbedder](classOf[TextEmbedder])(new TextModelSpec(_))(new TextEmbedder(_, _, _))

  override def load(path: String): TextEmbedder = super.load(path)
}

/**
 * Embeds a column of encoded images, or of Spark's image structs, prepared as the model's files
 * say.
 */
final class ImageEmbedder private (
    override val uid: String,
    private[firesteel] val modelSpec: ImageModelSpec,
    private[firesteel] val learned: NetworkWeights)
    extends Embedder[ImageEmbedder]
    with ImageInputParams
    with PretrainedStage[ImageModelSpec] {

  def setInputCol(value: String): ImageEmbedder = withParam(inputCol, value)
  def setApplyExifOrientation(value: Boolean): ImageEmbedder =
    withParam(applyExifOrientation, value)

  override def write: MLWriter = wholeWriter

  override def copy(extra: ParamMap): ImageEmbedder =
    copiedTo(new ImageEmbedder(uid, modelSpec, learned), extra)

  override def toString: String = s"ImageEmbedder: uid=$uid, model=${modelSpec.files.model}"

  private[firesteel] override def module: Module = modelSpec.embedder
}

object ImageEmbedder extends MLReadable[ImageEmbedder] {

  /**
   * Loads a model from a folder on any Hadoop file system, or from Hugging Face's Hub by its id,
   * which may end in `@revision`.
   */
  def pretrained(name: String): ImageEmbedder =
    PretrainedStage.from(SparkSession.active, name) { folder =>
      val modelSpec = ImageModelSpec.read(folder)
      val graph = PretrainedStage.graphOf(modelSpec.embedder, modelSpec)
      val learned =
        PretrainedWeights.read(folder, modelSpec.family, graph, Seq(Family.Backbone), Map.empty)
      new ImageEmbedder(Identifiable.randomUID("imge"), modelSpec, learned)
    }

  override def read: MLReader[ImageEmbedder] =
    PretrainedStage.reader[
      ImageModelSpec,
      ImageEmbedder](classOf[ImageEmbedder])(new ImageModelSpec(_))(new ImageEmbedder(_, _, _))

  override def load(path: String): ImageEmbedder = super.load(path)
}

package firesteel.ml

import org.apache.spark.SparkException
import org.apache.spark.ml.Model
import org.apache.spark.ml.param.shared.HasOutputCol
import org.apache.spark.ml.param.ParamMap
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
import firesteel.pretrained.stages.{ExportedFolder, ImageInputParams, PretrainedStage, PromptParams}

/**
 * Adds a column with a published model's embedding of each row. Any number of threads may score
 * with it.
 */
sealed abstract class Embedder[S <: Embedder[S]] private[firesteel] ()
    extends Model[S]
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
    nonEmptyValue(outputCol).toSeq.map(name =>
      OutputColumn(Embedder.field(name), Embedder.toFloats))
}

private object Embedder {
  def field(name: String): StructField =
    StructField(name, ArrayType(FloatType, containsNull = false))

  private val toFloats: Array[Double] => Any = values => {
    val floats = new Array[Float](values.length)
    for (at <- floats.indices) floats(at) = values(at).toFloat
    floats
  }
}

/** Embeds a column of strings, pooled and normalised as the model's own files say. */
final class TextEmbedder private[firesteel] (
    override val uid: String,
    private[firesteel] val modelSpec: TextModelSpec,
    private[firesteel] val learned: NetworkWeights)
    extends Embedder[TextEmbedder]
    with PromptParams
    with PretrainedStage[TextModelSpec] {

  /** Null unless `fit` returned this very instance. */
  @transient
  private[firesteel] var training: EmbeddingTrainingSummary = _

  def setInputCol(value: String): TextEmbedder = withParam(inputCol, value)
  def setMaxLength(value: Int): TextEmbedder = withParam(maxLength, value)
  def setPromptName(value: String): TextEmbedder = withParam(promptName, value)
  def setPrompt(value: String): TextEmbedder = withParam(prompt, value)

  /** True for an embedder that a [[TextEmbedderTuner]] returned, and not for a copy or a loaded one. */
  def hasSummary: Boolean = training != null

  def summary: EmbeddingTrainingSummary = Option(training).getOrElse {
    throw new SparkException("No training summary available for this TextEmbedder.")
  }

  /**
   * Writes a new folder, on any Hadoop file system, that `pretrained` and `sentence-transformers`
   * load. This stage's `maxLength` and prompt become its defaults.
   */
  def savePretrained(path: String): Unit = ExportedFolder.write(
    path,
    SentenceExport.files(modelSpec, lengthFor(modelSpec), promptFor(modelSpec)),
    PretrainedWeights.ofEmbedder(
      modelSpec.family,
      learned.vectors(spec.graph),
      modelSpec.sentences.folders))

  override def write: MLWriter = wholeWriter

  override def copy(extra: ParamMap): TextEmbedder =
    copiedTo(new TextEmbedder(uid, modelSpec, learned), extra).setParent(parent)

  override def toString: String = s"TextEmbedder: uid=$uid, model=${modelSpec.files.model}"

  private[firesteel] override def module: Module = modelSpec.embedder(promptFor(modelSpec))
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

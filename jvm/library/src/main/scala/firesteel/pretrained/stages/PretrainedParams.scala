package firesteel.pretrained.stages

import org.apache.spark.SparkContext
import org.apache.spark.ml.param.shared.HasInputCol
import org.apache.spark.ml.param.{BooleanParam, IntParam, Param}
import org.apache.spark.sql.Dataset
import org.apache.spark.sql.types.{NullType, StringType, StructType}

import firesteel.data._
import firesteel.ml.params.{CountParam, ComputeParams}
import firesteel.nn.Precision
import firesteel.pretrained.{ImageModelSpec, ModelSpec, SentenceModules, TextModelSpec}

/** The params that name a published model's input columns, and the reading of those columns. */
private[firesteel] trait PretrainedParams[B <: ModelSpec] extends ComputeParams with HasInputCol {

  /** Finds the input columns, and refuses one that is missing or has the wrong type. */
  private[firesteel] def inputsIn(schema: StructType): Seq[ResolvedColumn]

  /** The Spark columns and the readers that turn each row into the network's inputs. */
  private[firesteel] def sourcesFor(
      modelSpec: B,
      dataset: Dataset[_],
      precision: Precision): InputSources
}

/** The input params of a model of text. */
private[firesteel] trait TextParams extends PretrainedParams[TextModelSpec] {
  setDefault(inputCol -> "text")

  final val maxLength: IntParam = withDefault(
    0,
    new CountParam(
      this,
      "maxLength",
      "The number of tokens, including the special ones, to which a longer text is truncated. " +
        "0 means the length that the model's own files give.",
      least = 0))
  final def getMaxLength: Int = $(maxLength)

  /** The params that name columns of text: one, or two for pairs. */
  private[firesteel] def textParams: Seq[Param[String]] = Seq(inputCol)

  private[firesteel] def promptFor(modelSpec: TextModelSpec): String =
    SentenceModules.prompt(modelSpec.files, None)

  private[firesteel] final override def inputsIn(schema: StructType): Seq[ResolvedColumn] =
    textParams.map(textColumn(schema, _))

  private[firesteel] final def textColumn(
      schema: StructType,
      param: Param[String]): ResolvedColumn = {
    val found = Columns.find(schema, $(param), param.name)
    val isText = found.dataType.isInstanceOf[StringType] || found.dataType == NullType
    found.expect(isText, "string", "Cast it.")
  }

  private[firesteel] final override def sourcesFor(
      modelSpec: TextModelSpec,
      dataset: Dataset[_],
      precision: Precision): InputSources = {
    val reader = textReader(modelSpec, dataset.sparkSession.sparkContext, promptFor(modelSpec))
    new InputSources(inputsIn(dataset.schema).map(_.column.cast(StringType)), reader, precision)
  }

  private[firesteel] final def textReader(
      modelSpec: TextModelSpec,
      context: SparkContext,
      prompt: String): TextReader = {
    modelSpec.checkPromptFits(prompt, lengthFor(modelSpec), isPair = textParams.length > 1)
    new TextReader(
      modelSpec.tokenizerIn(context),
      prompt,
      lengthFor(modelSpec),
      modelSpec.family.typeCount,
      modelSpec.sendsTypes,
      context.longAccumulator("Firesteel truncated texts"))
  }

  /** The number of tokens to which texts are truncated. */
  private[firesteel] final def lengthFor(modelSpec: TextModelSpec): Int = {
    val (shortest, longest) = (2 * textParams.length + 1, modelSpec.family.maxLength)
    val length = if ($(maxLength) == 0) modelSpec.maxLength else $(maxLength)
    require(
      length >= shortest && length <= longest,
      s"maxLength is $length, but the model '${modelSpec.files.model}' takes from $shortest to $longest tokens. " +
        "Its default is the max_seq_length, model_max_length or max_len in the model's files.")
    length
  }
}

/** The input params of an embedder of text, which may put a prompt before each text. */
private[firesteel] trait PromptParams extends TextParams {
  final val promptName: Param[String] = withDefault(
    "",
    new Param[String](
      this,
      "promptName",
      "Which of the model's own prompts goes before each text of inputCol. If empty, the model's " +
        "default prompt is used, if it has one."))
  final def getPromptName: String = $(promptName)

  final val prompt: Param[String] = new Param[String](
    this,
    "prompt",
    "A text that goes before each text of inputCol, in place of the model's own prompts.")
  final def getPrompt: String = $(prompt)

  private[firesteel] final override def promptFor(modelSpec: TextModelSpec): String =
    get(prompt).getOrElse(SentenceModules.prompt(modelSpec.files, nonEmptyValue(promptName)))
}

/** The input params of a model that can also read pairs of texts, such as a reranker. */
private[firesteel] trait TextPairParams extends TextParams {
  final val pairCol: Param[String] = withDefault(
    "",
    new Param[String](
      this,
      "pairCol",
      "The column of each row's second text, for a model that reads pairs."))
  final def getPairCol: String = $(pairCol)

  private[firesteel] final override def textParams: Seq[Param[String]] =
    inputCol +: nonEmptyValue(pairCol).map(_ => pairCol).toSeq
}

/** The input params of a model of images. */
private[firesteel] trait ImageInputParams extends PretrainedParams[ImageModelSpec] {
  setDefault(inputCol -> "content")

  final val applyExifOrientation: BooleanParam = withDefault(
    true,
    new BooleanParam(
      this,
      "applyExifOrientation",
      "Whether to turn an encoded image upright first, as its EXIF or XMP orientation says."))
  final def getApplyExifOrientation: Boolean = $(applyExifOrientation)

  private[firesteel] final override def inputsIn(schema: StructType): Seq[ResolvedColumn] = {
    val found = Columns.find(schema, $(inputCol), "inputCol")
    val fix = "Read the files with the binaryFile source, or Spark's image source."
    Seq(found.expect(Source.isImage(found), "binary or image", fix))
  }

  private[firesteel] final override def sourcesFor(
      modelSpec: ImageModelSpec,
      dataset: Dataset[_],
      precision: Precision): InputSources =
    modelSpec.processor.sources(
      dataset.schema,
      inputsIn(dataset.schema).head,
      $(applyExifOrientation),
      precision)
}

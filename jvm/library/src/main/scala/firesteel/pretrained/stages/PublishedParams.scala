package firesteel.pretrained.stages

import org.apache.spark.ml.param.shared.HasInputCol
import org.apache.spark.ml.param.{BooleanParam, IntParam, Param}
import org.apache.spark.sql.Dataset
import org.apache.spark.sql.types.{NullType, StringType, StructType}

import firesteel.data._
import firesteel.ml.params.{CountParam, RunParams}
import firesteel.nn.Precision
import firesteel.pretrained.{ImageModelSpec, ModelSpec, SentenceModules, TextModelSpec}

/** How a column reaches a published model that a `B` describes. */
private[firesteel] trait PublishedParams[B <: ModelSpec] extends RunParams with HasInputCol {

  /** It refuses a column that is missing, or of the wrong type. */
  private[firesteel] def inputsIn(schema: StructType): Seq[ResolvedColumn]

  private[firesteel] def sourcesFor(
      blueprint: B,
      dataset: Dataset[_],
      precision: Precision): InputSources
}

private[firesteel] trait TextParams extends PublishedParams[TextModelSpec] {
  setDefault(inputCol -> "text")

  final val maxLength: IntParam = withDefault(
    0,
    new CountParam(
      this,
      "maxLength",
      "The tokens, with the special ones, to which a longer text is cut. 0 means as many as the " +
        "model's own files say.",
      least = 0))
  final def getMaxLength: Int = $(maxLength)

  /** The params that name columns of text: one, or two for pairs. */
  private[firesteel] def textParams: Seq[Param[String]] = Seq(inputCol)

  private[firesteel] def promptFor(blueprint: TextModelSpec): String =
    SentenceModules.prompt(blueprint.files, None)

  private[firesteel] final override def inputsIn(schema: StructType): Seq[ResolvedColumn] =
    textParams.map { param =>
      val found = Columns.find(schema, $(param), param.name)
      found.expect(
        found.dataType.isInstanceOf[StringType] || found.dataType == NullType,
        "string",
        "Cast it.")
    }

  private[firesteel] final override def sourcesFor(
      blueprint: TextModelSpec,
      dataset: Dataset[_],
      precision: Precision): InputSources = {
    val context = dataset.sparkSession.sparkContext
    blueprint.checkRoom(promptFor(blueprint), lengthFor(blueprint), isPair = textParams.length > 1)
    val reader = new TextReader(
      blueprint.tokenizerIn(context),
      promptFor(blueprint),
      lengthFor(blueprint),
      blueprint.family.typeCount,
      blueprint.sendsTypes,
      context.longAccumulator("Firesteel truncated texts"))
    new InputSources(inputsIn(dataset.schema).map(_.column.cast(StringType)), reader, precision)
  }

  private[firesteel] final def lengthFor(blueprint: TextModelSpec): Int = {
    val (least, most) = (2 * textParams.length + 1, blueprint.family.maxLength)
    val length = if ($(maxLength) == 0) blueprint.maxLength else $(maxLength)
    require(
      length >= least && length <= most,
      s"maxLength is $length, but the model '${blueprint.files.model}' takes from $least to $most tokens. " +
        "Its default is the max_seq_length, model_max_length or max_len in the model's files.")
    length
  }
}

private[firesteel] trait TextPairParams extends TextParams {
  final val pairCol: Param[String] = withDefault(
    "",
    new Param[String](
      this,
      "pairCol",
      "The column of each row's second text, for a model that reads pairs."))
  final def getPairCol: String = $(pairCol)

  private[firesteel] final override def textParams: Seq[Param[String]] =
    inputCol +: filled(pairCol).map(_ => pairCol).toSeq
}

private[firesteel] trait PictureParams extends PublishedParams[ImageModelSpec] {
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
      blueprint: ImageModelSpec,
      dataset: Dataset[_],
      precision: Precision): InputSources =
    blueprint.framing.sources(
      dataset.schema,
      inputsIn(dataset.schema).head,
      $(applyExifOrientation),
      precision)
}

package firesteel.ml

import org.apache.spark.ml.param.shared.HasOutputCol
import org.apache.spark.ml.param.{DoubleParam, Param, ParamMap}
import org.apache.spark.ml.util.{Identifiable, MLReadable, MLReader}
import org.apache.spark.sql.types.{StringType, StructField, StructType}
import org.apache.spark.sql.{DataFrame, Dataset}

import firesteel.data.{Examples, InputSources, ResolvedColumn}
import firesteel.ml.params.{NumberParam, NumberRange}
import firesteel.ml.persistence.SavedStage
import firesteel.nn.{Sequential, UnitLength}
import firesteel.objective.InBatchNegatives
import firesteel.pretrained.stages.{BaseModel, PromptParams}
import firesteel.pretrained.{SentenceModules, TextModelSpec, TextPairReader, TextPairRows}

/**
 * Fine-tunes a published text model as an embedder, on pairs of texts that belong together, such as
 * questions and their answers. Each text of `inputCol` learns to lie closer to its own pair than to
 * the other pairs and negatives in its batch. That is the `MultipleNegativesRankingLoss` of
 * `sentence-transformers`.
 */
final class TextEmbedderTuner(override val uid: String)
    extends FineTuner[TextEmbedderTuner, TextEmbedder]
    with PromptParams
    with HasOutputCol {
  setDefault(outputCol -> "embedding")

  def this() = this(Identifiable.randomUID("txte"))

  val pairCol: Param[String] = new Param[String](
    this,
    "pairCol",
    "The column of the text that matches each row's inputCol, such as its answer. It must be set.")
  def getPairCol: String = $(pairCol)

  val negativeCol: Param[String] = withDefault(
    "",
    new Param[String](
      this,
      "negativeCol",
      "An optional column of hard negatives: texts that resemble a row's pair, but do not match " +
        "its inputCol. It may be null in some rows."))
  def getNegativeCol: String = $(negativeCol)

  val pairPromptName: Param[String] = withDefault(
    "",
    new Param[String](
      this,
      "pairPromptName",
      "Which of the model's own prompts goes before each text of pairCol and negativeCol. If " +
        "empty, the model's default prompt is used, if it has one."))
  def getPairPromptName: String = $(pairPromptName)

  val pairPrompt: Param[String] = new Param[String](
    this,
    "pairPrompt",
    "A text that goes before each text of pairCol and negativeCol, in place of the model's own " +
      "prompts.")
  def getPairPrompt: String = $(pairPrompt)

  val similarityScale: DoubleParam = withDefault(
    20.0,
    new NumberParam(
      this,
      "similarityScale",
      "The factor, above 0, on the cosine similarities in the loss. It is the inverse of the " +
        "softmax's temperature.",
      NumberRange("finite and above 0", scale => scale > 0 && !scale.isInfinite)))
  def getSimilarityScale: Double = $(similarityScale)

  def setInputCol(value: String): TextEmbedderTuner = withParam(inputCol, value)
  def setPairCol(value: String): TextEmbedderTuner = withParam(pairCol, value)
  def setNegativeCol(value: String): TextEmbedderTuner = withParam(negativeCol, value)
  def setOutputCol(value: String): TextEmbedderTuner = withParam(outputCol, value)
  def setMaxLength(value: Int): TextEmbedderTuner = withParam(maxLength, value)
  def setPromptName(value: String): TextEmbedderTuner = withParam(promptName, value)
  def setPrompt(value: String): TextEmbedderTuner = withParam(prompt, value)
  def setPairPromptName(value: String): TextEmbedderTuner = withParam(pairPromptName, value)
  def setPairPrompt(value: String): TextEmbedderTuner = withParam(pairPrompt, value)
  def setSimilarityScale(value: Double): TextEmbedderTuner = withParam(similarityScale, value)

  override def fit(dataset: Dataset[_]): TextEmbedder = {
    transformSchema(dataset.schema)
    val table = withoutZeroWeights(dataset)
    val count = trainingRows(table).count()
    checkBatches(count)
    val base = new BaseModel(table.sparkSession, $(baseModel))(TextModelSpec.read(_, embeds = true))
    val modelSpec = base.modelSpec.withCosineSimilarity
    val layers = modelSpec.embedderLayers(promptFor(modelSpec), training = true)
    // The loss compares cosines, whether or not the model normalises its embeddings.
    val module = Sequential(layers :+ UnitLength(): _*)
    val network = specOf(module, modelSpec.shapes).copy(frozen = frozenNames)

    val defaults = ParamMap(maxIter -> FineTuner.defaultEpochs(count, FineTuner.MaxEpochs))
    if ($(solver) == "adam") defaults.put(stepSize -> modelSpec.family.stepSize)
    val stage = resolved(defaults)
    val read = examplesOf(modelSpec, table).of(table, heldOut(table.schema))
    val rows = new TextPairRows(read, network.plan.inputs.length, validates)
    val objective = new InBatchNegatives($(similarityScale))
    val solution =
      try stage.run(table.sparkSession, network, objective, validates)(
          rows.examples,
          _ => base.weights(network, modelSpec.sentences.folders))
      finally rows.close()

    val fitted = copyValues(new TextEmbedder(uid, modelSpec, solution.learned)).setParent(this)
    fitted.training =
      new EmbeddingTrainingSummary(
        fitted.copy(ParamMap.empty),
        dataset,
        solution,
        stage.getStepSize)
    fitted
  }

  private[firesteel] override def checkInputs(schema: StructType): Unit = textsIn(schema)

  private[firesteel] override def outputFields(schema: StructType): Seq[StructField] =
    nonEmptyValue(outputCol).toSeq.map(Embedder.field)

  private def textsIn(schema: StructType): Seq[ResolvedColumn] = {
    require(
      nonEmptyValue(pairCol).nonEmpty,
      "Set pairCol to the column of the text that matches each row's inputCol.")
    (Seq(inputCol, pairCol) ++ nonEmptyValue(negativeCol).map(_ => negativeCol))
      .map(textColumn(schema, _))
  }

  /** Refuses the settings under which a text would have nothing to be ranked against. */
  private def checkBatches(rows: Long): Unit = {
    require(
      solverKind.countsEpochs,
      s"The solver ${$(solver)} has no mini-batches, which are where each row's negatives come " +
        "from. Use adam or sgd.")
    require(
      !get(maxIter).contains(0),
      "maxIter must be 1 or more. To use the model as it is, call TextEmbedder.pretrained.")
    // The trainer explains why there are no rows at all.
    require(
      nonEmptyValue(negativeCol).nonEmpty || ($(batchSize) > 1 && rows != 1),
      "A batch would have only one row, and so no negatives. Give more training rows and a " +
        "batchSize above 1, or set negativeCol.")
  }

  private def examplesOf(modelSpec: TextModelSpec, table: DataFrame): Examples = {
    val ofQueries = promptFor(modelSpec)
    val ofPairs = get(pairPrompt).getOrElse {
      SentenceModules.prompt(modelSpec.files, nonEmptyValue(pairPromptName))
    }
    require(
      modelSpec.tokensLeftOut(ofQueries) == modelSpec.tokensLeftOut(ofPairs),
      s"The model '${modelSpec.files.model}' leaves a prompt's tokens out of its pooling, so " +
        s"the prompts '$ofQueries' and '$ofPairs' need the same number of tokens. Change prompt or " +
        "pairPrompt, or set include_prompt to true in the model's files.")
    val context = table.sparkSession.sparkContext
    val reader = new TextPairReader(
      textReader(modelSpec, context, ofQueries),
      textReader(modelSpec, context, ofPairs))
    val columns = textsIn(table.schema).map(_.column.cast(StringType))
    new Examples(
      new InputSources(columns, reader, chosenPrecision),
      None,
      weightOf(table.schema),
      skips)
  }
}

object TextEmbedderTuner extends MLReadable[TextEmbedderTuner] {
  override def read: MLReader[TextEmbedderTuner] =
    SavedStage.reader(classOf[TextEmbedderTuner])(saved =>
      saved.restoreParams(new TextEmbedderTuner(saved.uid)))

  override def load(path: String): TextEmbedderTuner = super.load(path)
}

package firesteel.ml

import org.apache.spark.ml.Model
import org.apache.spark.ml.param.ParamMap
import org.apache.spark.ml.util.{Identifiable, MLReadable, MLReader, MLWritable, MLWriter}
import org.apache.spark.sql.types.StructType
import org.apache.spark.sql.{DataFrame, Dataset, SparkSession}

import firesteel.data.Examples
import firesteel.ml.persistence.WeightFiles
import firesteel.ml.scoring.OutputColumn
import firesteel.nn.io.Safetensors.Flat
import firesteel.nn.io.{NetworkWeights, Safetensors}
import firesteel.nn.{Module, Precision}
import firesteel.pretrained.stages.{ExportedFolder, PretrainedStage, TextRegressionParams}
import firesteel.pretrained.{Head, LabelScale, PretrainedWeights, TextModelSpec}

/** Predicts a number from a column of strings, or from pairs of them. */
final class TextRegressionModel private[firesteel] (
    override val uid: String,
    private[firesteel] val modelSpec: TextModelSpec,
    private[firesteel] val learned: NetworkWeights)
    extends Model[TextRegressionModel]
    with FittedModel[TextRegressionModel, RegressionTrainingSummary]
    with TextRegressionParams
    with PretrainedStage[TextModelSpec]
    with MLWritable {

  def setInputCol(value: String): TextRegressionModel = withParam(inputCol, value)
  def setPairCol(value: String): TextRegressionModel = withParam(pairCol, value)
  def setMaxLength(value: Int): TextRegressionModel = withParam(maxLength, value)
  def setPredictionCol(value: String): TextRegressionModel = withParam(predictionCol, value)

  def summary: RegressionTrainingSummary = trainingSummary

  def evaluate(dataset: Dataset[_]): RegressionSummary = new RegressionSummary(residuals(dataset))

  /**
   * Writes a new folder, on any Hadoop file system, that `pretrained` and `transformers` load. Its
   * one logit is the prediction, as a float.
   */
  def savePretrained(path: String): Unit = ExportedFolder.write(
    path,
    modelSpec.exportedFilesFor(lengthFor(modelSpec)).only(_ != LabelScale.FileName),
    PretrainedWeights.withHead(modelSpec.family, inLabelUnits))

  override def saveWeights(path: String): Unit =
    WeightFiles.write(SparkSession.active, path)(Safetensors.write(_, inLabelUnits))

  override def transformSchema(schema: StructType): StructType = scoredSchema(schema)
  override def transform(dataset: Dataset[_]): DataFrame = scored(dataset)
  override def write: MLWriter = wholeWriter

  override def copy(extra: ParamMap): TextRegressionModel =
    copiedTo(new TextRegressionModel(uid, modelSpec, learned), extra).setParent(parent)

  override def toString: String = s"TextRegressionModel: uid=$uid, model=${modelSpec.files.model}"

  private[firesteel] override def module: Module = modelSpec.classifier(training = false)

  /** Every rounding error shows in a predicted number, where a class would hide most. */
  private[firesteel] override def suitsBFloat16: Boolean = false

  private[firesteel] override def added: Seq[OutputColumn] = {
    val scale = LabelScale.in(modelSpec.files)
    predictionField.toSeq.map(OutputColumn(_, outputs => scale.restored(outputs(0))))
  }

  /** The predictions and labels from which a summary computes its metrics. No job runs yet. */
  private[firesteel] def residuals(dataset: Dataset[_]): Residuals = {
    val complete = copy(namesForUnnamed(predictionCol))
    val inputs = sourcesFor(modelSpec, dataset, Precision.Double)
    val rows = new Examples(inputs, Some(labelsIn(dataset.schema)), weightIn(dataset), skips)
    new Residuals(complete.transform(dataset), complete.getPredictionCol, $(labelCol), rows)
  }

  private def inLabelUnits: Seq[Flat] =
    LabelScale.in(modelSpec.files).foldedInto(learned.vectors(spec.graph))
}

object TextRegressionModel extends MLReadable[TextRegressionModel] {

  /**
   * Loads a model whose `problem_type` is `regression`, from a folder on any Hadoop file system, or
   * from Hugging Face's Hub by its id, which may end in `@revision`.
   */
  def pretrained(name: String): TextRegressionModel =
    PretrainedStage.from(SparkSession.active, name) { folder =>
      val modelSpec = TextModelSpec.read(folder, embeds = false)
      require(
        Head.isRegression(modelSpec.family.config),
        s"The model '${folder.model}' does not have regression as its problem_type. Load it as a " +
          "TextClassificationModel, or fine-tune it as the baseModel of a TextRegressor.")
      val learned = PublishedClassificationModel.weights(folder, modelSpec)
      new TextRegressionModel(Identifiable.randomUID("txtr"), modelSpec, learned)
    }

  override def read: MLReader[TextRegressionModel] =
    PretrainedStage.reader[TextModelSpec, TextRegressionModel](classOf[TextRegressionModel])(
      new TextModelSpec(_))(new TextRegressionModel(_, _, _))

  override def load(path: String): TextRegressionModel = super.load(path)
}

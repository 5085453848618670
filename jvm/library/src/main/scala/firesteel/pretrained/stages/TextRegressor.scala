package firesteel.ml

import org.apache.spark.ml.linalg.Vectors
import org.apache.spark.ml.util.{Identifiable, MLReadable, MLReader}
import org.apache.spark.sql.types.{StructField, StructType}
import org.apache.spark.sql.{DataFrame, Dataset}

import firesteel.data.{Examples, InputSources}
import firesteel.ml.persistence.SavedStage
import firesteel.nn.Precision
import firesteel.objective.ScaledRegression
import firesteel.pretrained.stages.{
  BaseModel,
  FineTuningRows,
  FineTuningRun,
  TextRegressionParams
}
import firesteel.pretrained.{LabelScale, ProbeTask, TextModelSpec}
import firesteel.task.KryoSafe

/**
 * Fine-tunes a published text model to predict a number, in any unit, from a text or a pair of
 * texts. The new head starts as a ridge regression on the backbone's embeddings, and the loss is
 * the squared error.
 */
final class TextRegressor(override val uid: String)
    extends FineTuner[TextRegressor, TextRegressionModel]
    with TextRegressionParams {

  def this() = this(Identifiable.randomUID("txtr"))

  def setInputCol(value: String): TextRegressor = withParam(inputCol, value)
  def setPairCol(value: String): TextRegressor = withParam(pairCol, value)
  def setMaxLength(value: Int): TextRegressor = withParam(maxLength, value)
  def setLabelCol(value: String): TextRegressor = withParam(labelCol, value)
  def setPredictionCol(value: String): TextRegressor = withParam(predictionCol, value)

  override def fit(dataset: Dataset[_]): TextRegressionModel = {
    transformSchema(dataset.schema)
    val table = withoutZeroWeights(dataset)
    val (count, scale) = measureLabels(table)
    val base =
      new BaseModel(table.sparkSession, $(baseModel))(TextModelSpec.read(_, embeds = false))
    val modelSpec = base.modelSpec.withRegressionHead(scale)
    val examples = new Examples(
      sourcesFor(modelSpec, table, chosenPrecision),
      Some(labelsIn(table.schema).map(label => Vectors.dense(scale.standardised(label(0))))),
      weightOf(table.schema),
      skips)
    val rows = new FineTuningRows(table, count, examples.of(_, heldOut(table.schema)))

    // The trainer reports a scaled objective's losses in the labels' units, but only if it trains.
    val trains = !get(maxIter).contains(0)
    val objective = ScaledRegression(regression, Array(if (trains) scale.deviation else 1.0))
    val tuning = new FineTuningRun(this, base, modelSpec, ProbeTask.number(objective), rows)
    val solved = tuning.solve()
    val solution =
      if (trains) solved
      else solved.copy(initialLoss = solved.initialLoss * scale.deviation * scale.deviation)

    val model = new TextRegressionModel(uid, modelSpec, solution.learned)
    val fitted = tuning.resolvedStage.configured(model).setParent(this)
    fitted.training = new RegressionTrainingSummary(fitted.residuals(trainingRows(table)), solution)
    fitted
  }

  private[firesteel] override def checkInputs(schema: StructType): Unit = {
    inputsIn(schema)
    labelsIn(schema)
  }

  private[firesteel] override def outputFields(schema: StructType): Seq[StructField] =
    predictionField.toSeq

  /** The number of training rows that have a valid label, and the weighted scale of those labels. */
  private def measureLabels(table: DataFrame): (Long, LabelScale) = {
    val noInputs = new InputSources(Nil, Nil, Precision.Double, aligned = Nil)
    val labelled =
      new Examples(noInputs, Some(labelsIn(table.schema)), weightOf(table.schema), skips)
    val ofRows = labelled.of(table, heldOut(table.schema)).collect {
      case Right(row) if !row.heldOut =>
        val label = row.target.get.toArray
        ErrorSums.of(label, label, row.weight)
    }
    val parts = KryoSafe.collect(ofRows.mapPartitions(_.reduceLeftOption(_.add(_)).iterator))
    require(
      parts.nonEmpty,
      s"The training data has no rows with a label in '${$(labelCol)}'. Check the source and its " +
        "filters, that some weight is above 0, and that not every row is flagged for validation.")
    val sums = parts.reduceLeft(_.add(_))
    val deviation = math.sqrt(sums.deviations / sums.weight)
    require(
      java.lang.Double.isFinite(deviation),
      s"The labels in '${$(labelCol)}', or the rows' weights, are so large that the labels' " +
        "variance overflows. Scale them down.")
    sums.rows -> LabelScale(sums.means(0), if (deviation > 0) deviation else 1.0)
  }
}

object TextRegressor extends MLReadable[TextRegressor] {
  override def read: MLReader[TextRegressor] =
    SavedStage.reader(classOf[TextRegressor])(saved =>
      saved.restoreParams(new TextRegressor(saved.uid)))

  override def load(path: String): TextRegressor = super.load(path)
}

package firesteel.ml

import org.apache.spark.sql.types.{StructField, StructType}
import org.apache.spark.sql.{DataFrame, Dataset}

import firesteel.data.{Columns, Examples, Source}
import firesteel.ml.params.LabelParams
import firesteel.nn.io.NetworkWeights
import firesteel.pretrained.files.ModelFolder
import firesteel.pretrained.stages.{BaseModel, FineTuningRows, FineTuningRun}
import firesteel.pretrained.{Head, ModelSpec, ProbeTask}
import firesteel.tabular.encoding.{Target, Targets}
import firesteel.tabular.statistics.{TableColumn, TableSurvey}

/**
 * Fine-tunes a published model as a classifier. The model gets a new head, which starts as a
 * logistic regression on the backbone's embeddings. The head is then trained together with every
 * layer that is not frozen.
 */
abstract class ClassifierTuner[
    E <: ClassifierTuner[E, M],
    M <: PublishedClassificationModel[M]] private[firesteel] ()
    extends FineTuner[E, M]
    with LabelParams {

  def setLabelCol(value: String): E = withParam(labelCol, value)
  def setPredictionCol(value: String): E = withParam(predictionCol, value)
  def setRawPredictionCol(value: String): E = withParam(rawPredictionCol, value)
  def setProbabilityCol(value: String): E = withParam(probabilityCol, value)
  def setPredictedLabelCol(value: String): E = withParam(predictedLabelCol, value)
  def setThresholds(value: Array[Double]): E = withParam(thresholds, value)
  def setClassWeights(value: Array[Double]): E = withParam(classWeights, value)

  override def fit(dataset: Dataset[_]): M = {
    transformSchema(dataset.schema)
    val table = withoutZeroWeights(dataset)
    val label = labelIn(table.schema)
    val survey = TableSurvey.of(table, label, Nil)
    require(skips || survey.rowsWithoutLabel == 0, Target.missing(label.found.name))
    require(
      survey.rows > 0,
      s"The training data has no rows with a label in '${label.found.name}'. Check the source and " +
        "its filters, and that some weight is above 0.")
    val target = Targets.classes(label, survey.label)
    val head = Head(target.shares.length, target)
    thresholdsFor(target).foreach(head.decider.checkThresholds)

    val base = new BaseModel(table.sparkSession, $(baseModel))(readSpec)
    val modelSpec = base.modelSpec.withHead(head)
    val examples = examplesOf(modelSpec, table, target.source(label.found))
    val rows = new FineTuningRows(table, survey.rows, examples.of(_, heldOut(table.schema)))
    val task = ProbeTask.classes(modelSpec.head.objective($(classWeights).toVector), head.outputs)
    val tuning = new FineTuningRun(this, base, modelSpec, task, rows)
    val solution = tuning.solve()
    val fitted = tuning.resolvedStage.configured(model(modelSpec, solution.learned)).setParent(this)
    fitted.training = fitted.summaryOf(trainingRows(table), solution)
    fitted
  }

  private[firesteel] def readSpec(folder: ModelFolder): ModelSpec
  private[firesteel] def examplesOf(
      modelSpec: ModelSpec,
      table: DataFrame,
      labels: Source): Examples
  private[firesteel] def model(modelSpec: ModelSpec, learned: NetworkWeights): M

  private[firesteel] final override def outputFields(schema: StructType): Seq[StructField] =
    classFields(labelIn(schema))

  private def labelIn(schema: StructType): TableColumn =
    Targets.ofClassifier(Columns.find(schema, $(labelCol), "labelCol"))
}

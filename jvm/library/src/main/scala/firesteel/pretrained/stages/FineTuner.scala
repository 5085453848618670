package firesteel.ml

import org.apache.spark.ml.Estimator
import org.apache.spark.ml.param.ParamMap
import org.apache.spark.ml.util.{DefaultParamsWritable, MLWriter}
import org.apache.spark.sql.functions.lit
import org.apache.spark.sql.types.StructType
import org.apache.spark.sql.{DataFrame, Dataset}

import firesteel.data.{Columns, Examples, Source}
import firesteel.nn.Module
import firesteel.nn.io.NetworkWeights
import firesteel.pretrained._
import firesteel.pretrained.families.Family
import firesteel.pretrained.files.ModelFolder
import firesteel.pretrained.stages.{
  PretrainedStage,
  FineTuningRun,
  FineTuningParams,
  FineTuningRows,
  InitialModel
}
import firesteel.tabular.encoding.{Target, Targets}
import firesteel.tabular.statistics.{TableColumn, TableSurvey}

/**
 * Fine-tunes a published model as a classifier. The model gets a new head, which starts as a
 * logistic regression on the backbone's embeddings. The head is then trained together with every
 * layer that is not frozen.
 *
 * The fitted model keeps the precision that it was trained in, and does not change to `auto`. The
 * probe scales up small differences between embeddings, and would do the same to rounding errors.
 */
abstract class FineTuner[
    E <: FineTuner[E, M],
    M <: PublishedClassificationModel[M]] private[firesteel] ()
    extends Estimator[M]
    with TrainingEstimator[E]
    with FineTuningParams
    with DefaultParamsWritable {

  def setBaseModel(value: String): E = withParam(baseModel, value)
  def setFrozen(value: Array[String]): E = withParam(frozen, value)
  def setLabelCol(value: String): E = withParam(labelCol, value)
  def setPredictionCol(value: String): E = withParam(predictionCol, value)
  def setRawPredictionCol(value: String): E = withParam(rawPredictionCol, value)
  def setProbabilityCol(value: String): E = withParam(probabilityCol, value)
  def setPredictedLabelCol(value: String): E = withParam(predictedLabelCol, value)
  def setThresholds(value: Array[Double]): E = withParam(thresholds, value)
  def setClassWeights(value: Array[Double]): E = withParam(classWeights, value)

  override def copy(extra: ParamMap): E = copyAs[FineTuner[E, M]](extra).asStage
  override def write: MLWriter = paramWriter

  override def transformSchema(schema: StructType): StructType = {
    require(
      nonEmptyValue(baseModel).nonEmpty,
      "Set baseModel to the id or the folder of the model to start from.")
    checkInputs(schema)
    validationFlag(schema)
    weightOf(schema)
    Columns.appended(schema, classFields(labelIn(schema)))
  }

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

    val start = PretrainedStage.from(table.sparkSession, $(baseModel)) { folder =>
      val base = readSpec(folder)
      val withHead = base.withHead(head)
      val graph = PretrainedStage.graphOf(withHead.classifier(training = false), withHead)
      new InitialModel(
        withHead,
        PretrainedWeights.read(folder, base.family, graph, Seq(Family.Backbone), Map.empty))
    }
    val examples = examplesOf(start.modelSpec, table, target.source(label.found))
    val isValidation = validationFlag(table.schema)
    val rows =
      new FineTuningRows(
        table,
        survey.rows,
        isValidation.nonEmpty,
        examples.of(_, isValidation.getOrElse(lit(false))))
    val tuning = new FineTuningRun(this, start, rows)
    val solution = tuning.solve()
    val fitted =
      tuning.resolvedStage.copyValues(model(start.modelSpec, solution.learned)).setParent(this)
    fitted.training = fitted.summaryOf(trainingRows(table), solution)
    fitted
  }

  private[firesteel] def checkInputs(schema: StructType): Unit
  private[firesteel] def readSpec(folder: ModelFolder): ModelSpec
  private[firesteel] def examplesOf(
      modelSpec: ModelSpec,
      table: DataFrame,
      labels: Source): Examples
  private[firesteel] def model(modelSpec: ModelSpec, learned: NetworkWeights): M

  /** The layer that augments the training rows, if there is one. */
  private[firesteel] def augmentation(isFrozen: Boolean): Option[Module] = None

  private def labelIn(schema: StructType): TableColumn =
    Targets.ofClassifier(Columns.find(schema, $(labelCol), "labelCol"))
}

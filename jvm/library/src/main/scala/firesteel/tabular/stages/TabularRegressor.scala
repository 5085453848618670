package firesteel.ml

import org.apache.spark.ml.linalg.Vectors
import org.apache.spark.ml.param.ParamMap
import org.apache.spark.ml.util.{Identifiable, MLReadable, MLReader}
import org.apache.spark.sql.Dataset
import org.apache.spark.sql.types.StructField

import firesteel.data.{Examples, InputSources, ResolvedColumn}
import firesteel.ml.persistence.SavedStage
import firesteel.ml.scoring.OutputColumn
import firesteel.nn.Precision
import firesteel.nn.io.NetworkWeights
import firesteel.tabular._
import firesteel.tabular.encoding.{Encodings, TableAnalysis, Target, Targets, Trends}
import firesteel.tabular.stages.TabularRegressorParams
import firesteel.tabular.statistics.{ColumnSurvey, TableColumn}
import firesteel.train.TrainingResult

/**
 * Learns a number, or a list of several, from a table as it is: strings, nulls, dates, ids and
 * unscaled numbers. The label may be in any unit.
 */
final class TabularRegressor(override val uid: String)
    extends TabularEstimator[TabularRegressor, TabularRegressionModel]
    with TabularRegressorParams {

  def this() = this(Identifiable.randomUID("tabr"))

  def setLoss(value: String): TabularRegressor = withParam(loss, value)
  def setQuantilesCol(value: String): TabularRegressor = withParam(quantilesCol, value)

  def setQuantileProbabilities(value: Array[Double]): TabularRegressor =
    withParam(quantileProbabilities, value)

  private[firesteel] override def labelOf(found: ResolvedColumn): TableColumn =
    Targets.ofRegressor(found)

  private[firesteel] override def targetOf(
      label: TableColumn,
      survey: ColumnSurvey,
      analysis: TableAnalysis,
      encodings: Encodings): (Target, Trends) = {
    val sample = analysis.trendSample
    // Intervals widen with the distance in time, even if the label has no trend in it.
    val time = analysis.forecastTime.filter(_ => predictsSpread)
    val categories = encodings.categoriesOf(sample.features)
    val trends = Trends.of(sample, categories, analysis.isTime, time, analysis.heldOutGroups)
    val (levels, isMedian) = ($(quantileProbabilities).toVector, $(loss) == "absoluteError")
    Targets.quantities(label, survey, levels, isMedian, !analysis.asFormat2, trends) -> trends
  }

  private[ml] override def predictsSpread: Boolean = $(quantileProbabilities).nonEmpty

  private[firesteel] override def fieldsFor(label: TableColumn): Seq[StructField] =
    nonEmptyValue(predictionCol).toSeq.map(OutputColumn.predictionField(_, label.kind.isList)) ++
      filledQuantilesCol.map(OutputColumn.vectorField(_, None))

  private[firesteel] override def model(
      layout: TableLayout,
      learned: NetworkWeights): TabularRegressionModel =
    new TabularRegressionModel(uid, layout, learned)
}

object TabularRegressor extends MLReadable[TabularRegressor] {
  override def read: MLReader[TabularRegressor] =
    SavedStage.reader(classOf[TabularRegressor]) { saved =>
      saved.restoreParams(new TabularRegressor(saved.uid))
    }

  override def load(path: String): TabularRegressor = super.load(path)
}

/** A trained [[TabularRegressor]]. Its prediction is a vector, unless its label was a number. */
class TabularRegressionModel private[firesteel] (
    override val uid: String,
    learnedLayout: TableLayout,
    private[firesteel] val learned: NetworkWeights)
    extends TabularModel[TabularRegressionModel](learnedLayout)
    with TabularRegressorParams {

  def setQuantilesCol(value: String): this.type = set(quantilesCol, value)

  /** The number of targets, which are the numbers in a label. */
  def numOutputs: Int = goal.targets

  def summary: RegressionTrainingSummary = trainingSummary.asInstanceOf[RegressionTrainingSummary]

  def evaluate(dataset: Dataset[_]): RegressionSummary = new RegressionSummary(residuals(dataset))

  override def copy(extra: ParamMap): TabularRegressionModel =
    copiedTo(new TabularRegressionModel(uid, layout, learned), extra).setParent(parent)

  override def toString: String =
    s"TabularRegressionModel: uid=$uid, numOutputs=$numOutputs, " +
      s"numColumns=${layout.encoding.columns.map(_.name).distinct.length}"

  private[firesteel] override def record(rows: Dataset[_], solution: TrainingResult): Unit =
    training = new RegressionTrainingSummary(residuals(rows), solution)

  private[firesteel] override def added: Seq[OutputColumn] = {
    val task = goal
    val isList = task.target.isList
    val prediction = nonEmptyValue(predictionCol).map { name =>
      OutputColumn(
        OutputColumn.predictionField(name, isList, Some(task.targets)),
        output =>
          if (isList) Vectors.dense(task.prediction(output)) else task.prediction(output)(0))
    }
    val quantiles = filledQuantilesCol.map { name =>
      val field = OutputColumn.vectorField(name, Some(task.targets * task.quantilesEach))
      OutputColumn(field, output => Vectors.dense(task.quantiles(output)))
    }
    prediction.toSeq ++ quantiles
  }

  private def goal: NumberGoal = goalOf(layout.target)

  /** Pairs the model's predictions for `dataset` with its labels, for a summary. */
  private def residuals(dataset: Dataset[_]): Residuals = {
    val complete = copy(namesForUnnamed(predictionCol))
    val labels = goal.target.source(labelColumn(dataset))
    val noInputs = new InputSources(Nil, Nil, Precision.Double, aligned = Nil)
    val rows = new Examples(noInputs, Some(labels), weightIn(dataset), skips)
    new Residuals(complete.transform(dataset), complete.getPredictionCol, $(labelCol), rows)
  }
}

object TabularRegressionModel extends MLReadable[TabularRegressionModel] {
  override def read: MLReader[TabularRegressionModel] =
    SavedStage.reader(classOf[TabularRegressionModel]) { saved =>
      TabularModel.load(saved)(new TabularRegressionModel(saved.uid, _, _))
    }

  override def load(path: String): TabularRegressionModel = super.load(path)
}

package firesteel.ml

import org.apache.spark.ml.util.{Identifiable, MLReadable, MLReader}
import org.apache.spark.sql.types.StructField

import firesteel.data.ResolvedColumn
import firesteel.ml.persistence.SavedStage
import firesteel.nn.io.NetworkWeights
import firesteel.tabular._
import firesteel.tabular.encoding.{Encodings, TableAnalysis, Target, Targets, Trends}
import firesteel.tabular.stages.TabularClassifierParams
import firesteel.tabular.statistics.{ColumnSurvey, TableColumn}

/**
 * Learns classes from a table as it is: strings, nulls, dates, ids and unscaled numbers. The label
 * is a string, a boolean or a number or, for several labels, an array of 0 and 1.
 */
final class TabularClassifier(override val uid: String)
    extends TabularEstimator[TabularClassifier, TabularClassificationModel]
    with TabularClassifierParams {

  def this() = this(Identifiable.randomUID("tabc"))

  def setRawPredictionCol(value: String): TabularClassifier = withParam(rawPredictionCol, value)
  def setProbabilityCol(value: String): TabularClassifier = withParam(probabilityCol, value)
  def setPredictedLabelCol(value: String): TabularClassifier = withParam(predictedLabelCol, value)
  def setThresholds(value: Array[Double]): TabularClassifier = withParam(thresholds, value)
  def setClassWeights(value: Array[Double]): TabularClassifier = withParam(classWeights, value)

  private[firesteel] override def labelOf(found: ResolvedColumn): TableColumn =
    Targets.ofClassifier(found)

  private[firesteel] override def targetOf(
      label: TableColumn,
      survey: ColumnSurvey,
      analysis: TableAnalysis,
      encodings: Encodings): (Target, Trends) = Targets.classes(label, survey) -> Trends()

  private[ml] override def predictsSpread: Boolean = true

  private[firesteel] override def fieldsFor(label: TableColumn): Seq[StructField] =
    classFields(label)
  private[firesteel] override def model(
      layout: TableLayout,
      learned: NetworkWeights): TabularClassificationModel =
    new TabularClassificationModel(uid, layout, learned)
}

object TabularClassifier extends MLReadable[TabularClassifier] {
  override def read: MLReader[TabularClassifier] =
    SavedStage.reader(classOf[TabularClassifier]) { saved =>
      saved.restoreParams(new TabularClassifier(saved.uid))
    }

  override def load(path: String): TabularClassifier = super.load(path)
}

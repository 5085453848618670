package firesteel.ml

import org.apache.spark.ml.param.ParamMap
import org.apache.spark.ml.util.{MLReadable, MLReader}
import org.apache.spark.sql.Dataset

import firesteel.ml.classification.TypedLabelModel
import firesteel.ml.persistence.SavedStage
import firesteel.ml.scoring.OutputColumn
import firesteel.nn.io.NetworkWeights
import firesteel.objective.Classification
import firesteel.tabular._
import firesteel.tabular.encoding.ClassTarget
import firesteel.tabular.stages.TabularClassifierParams
import firesteel.train.TrainingResult

/** A trained [[TabularClassifier]]. */
class TabularClassificationModel private[firesteel] (
    override val uid: String,
    learnedLayout: TableLayout,
    private[firesteel] val learned: NetworkWeights)
    extends TabularModel[TabularClassificationModel](learnedLayout)
    with TabularClassifierParams
    with TypedLabelModel[TabularClassificationModel] {

  def setRawPredictionCol(value: String): this.type = set(rawPredictionCol, value)
  def setProbabilityCol(value: String): this.type = set(probabilityCol, value)
  def setPredictedLabelCol(value: String): this.type = set(predictedLabelCol, value)
  def setThresholds(value: Array[Double]): this.type = set(thresholds, value)

  override def copy(extra: ParamMap): TabularClassificationModel =
    copiedTo(new TabularClassificationModel(uid, layout, learned), extra).setParent(parent)

  override def toString: String =
    s"TabularClassificationModel: uid=$uid, numClasses=$numClasses, " +
      s"numColumns=${layout.encoding.columns.map(_.name).distinct.length}"

  private[firesteel] override def target: ClassTarget = layout.target.asInstanceOf[ClassTarget]
  private[firesteel] override def classification: Classification = goalOf(target).classification

  private[firesteel] override def record(rows: Dataset[_], solution: TrainingResult): Unit =
    training = summaryOf(rows, solution)

  private[firesteel] override def added: Seq[OutputColumn] = classColumns
}

object TabularClassificationModel extends MLReadable[TabularClassificationModel] {
  override def read: MLReader[TabularClassificationModel] =
    SavedStage.reader(classOf[TabularClassificationModel]) { saved =>
      TabularModel.load(saved)(new TabularClassificationModel(saved.uid, _, _))
    }

  override def load(path: String): TabularClassificationModel = super.load(path)
}

package firesteel.ml.params

import org.apache.spark.ml.param.shared.{HasProbabilityCol, HasRawPredictionCol, HasThresholds}
import org.apache.spark.ml.param.{DoubleArrayParam, Param}
import org.apache.spark.sql.types.StructField

import firesteel.ml.scoring.OutputColumn
import firesteel.tabular.encoding.ClassTarget
import firesteel.tabular.statistics.TableColumn

/** The params of the classifiers whose labels may have any type. */
private[firesteel] trait LabelParams
    extends SupervisedParams
    with HasRawPredictionCol
    with HasProbabilityCol
    with HasThresholds {

  final val predictedLabelCol: Param[String] = withDefault(
    "predictedLabel",
    new Param[String](
      this,
      "predictedLabelCol",
      "The column of the predicted class, in the label's own type. predictionCol has it as a " +
        "number, or else its index."))
  final def getPredictedLabelCol: String = $(predictedLabelCol)

  final val classWeights: DoubleArrayParam = withDefault(
    Array.emptyDoubleArray,
    new NumbersParam(
      this,
      "classWeights",
      "None, or a weight above 0 for each class in the loss, in the labels' rising order. With " +
        "several labels, each says how much more a 1 counts than a 0.",
      (weights: Array[Double]) => weights.forall(weight => weight > 0 && !weight.isInfinite)))
  final def getClassWeights: Array[Double] = $(classWeights)

  /** One for each class that training saw. */
  private[firesteel] final def thresholdsFor(target: ClassTarget): Option[Array[Double]] =
    get(thresholds).map(limits => target.perClass(limits.toVector).toArray)

  /** The columns that a model of this label will add. */
  private[firesteel] final def classFields(label: TableColumn): Seq[StructField] = {
    val scores = Seq(rawPredictionCol, probabilityCol).flatMap(filled)
    scores.map(OutputColumn.vectorField(_, None)) ++
      filled(predictionCol).map(OutputColumn.predictionField(_, label.kind.isList)) ++
      filled(predictedLabelCol).map(StructField(_, label.found.dataType))
  }
}

package firesteel.ml.params

import org.apache.spark.ml.param.shared.{HasProbabilityCol, HasRawPredictionCol, HasThresholds}
import org.apache.spark.ml.param.{DoubleArrayParam, Param}
import org.apache.spark.sql.types.StructField

import firesteel.ml.scoring.OutputColumn
import firesteel.tabular.encoding.ClassTarget
import firesteel.tabular.statistics.TableColumn

/**
 * The params of the tabular and pretrained classifiers, whose labels may have any type, such as
 * strings.
 */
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
      "The name of the output column for the predicted class, in the label's own type. " +
        "predictionCol has the same class as a number: the label itself if that is numeric, " +
        "and otherwise its index."))
  final def getPredictedLabelCol: String = $(predictedLabelCol)

  final val classWeights: DoubleArrayParam = withDefault(
    Array.emptyDoubleArray,
    new NumbersParam(
      this,
      "classWeights",
      "The weight of each class in the loss, each above 0, in ascending order of the " +
        "labels. If it is empty, all classes weigh the same. In multi-label classification, " +
        "each weight says how much more a 1 counts than a 0 for that label.",
      (weights: Array[Double]) => weights.forall(weight => weight > 0 && !weight.isInfinite)))
  final def getClassWeights: Array[Double] = $(classWeights)

  /** The `thresholds`, with one for each class that occurred in training. */
  private[firesteel] final def thresholdsFor(target: ClassTarget): Option[Array[Double]] =
    get(thresholds).map(limits => target.perClass(limits.toVector).toArray)

  /** The output columns that a model of this label will add. */
  private[firesteel] final def classFields(label: TableColumn): Seq[StructField] = {
    val scores = Seq(rawPredictionCol, probabilityCol).flatMap(nonEmptyValue)
    scores.map(OutputColumn.vectorField(_, None)) ++
      nonEmptyValue(predictionCol).map(OutputColumn.predictionField(_, label.kind.isList)) ++
      nonEmptyValue(predictedLabelCol).map(StructField(_, label.found.dataType))
  }
}

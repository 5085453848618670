package firesteel.ml

import java.util.UUID

import org.apache.spark.ml.classification.{
  FiresteelShim,
  FiresteelSummary,
  MultilayerPerceptronClassificationSummary
}
import org.apache.spark.ml.functions.vector_to_array
import org.apache.spark.ml.linalg.SQLDataTypes.VectorType
import org.apache.spark.sql.{Column, DataFrame}
import org.apache.spark.sql.functions._

import firesteel.data.Columns
import firesteel.train.TrainingResult

/** Spark's summary of a classifier on its training rows, with the history of the fit added. */
final class ClassificationTrainingSummary private[firesteel] (
    scored: ClassifiedRows,
    private[firesteel] val solution: TrainingResult)
    extends FiresteelSummary(
      scored.predictions,
      scored.predictionCol,
      scored.labelCol,
      scored.weightCol,
      TrainingRecord.objectiveHistory(solution))
    with TrainingRecord

/** A classifier's predictions, with column names in the form that Spark's summaries can read. */
private[firesteel] final class ClassifiedRows private (
    val predictions: DataFrame,
    val predictionCol: String,
    val labelCol: String,
    val weightCol: String) {
  def summary: MultilayerPerceptronClassificationSummary =
    FiresteelShim.summary(predictions, predictionCol, labelCol, weightCol)
}

private[firesteel] object ClassifiedRows {

  /**
   * Prepares the output of `transform` for a summary. With `skip`, rows whose label or weight is
   * not finite are left out.
   */
  def apply(
      scored: DataFrame,
      prediction: String,
      label: String,
      weight: Option[String],
      skip: Boolean): ClassifiedRows = {
    var frame = scored
    // Spark's summaries parse column names, so a nested or dotted column is copied to a simple
    // name.
    def plain(name: String, param: String): String =
      if (scored.columns.contains(name) && !name.exists(".`".contains(_))) name
      else {
        val alias = unique(param)
        frame = frame.withColumn(alias, Columns.find(scored.schema, name, param).column)
        alias
      }
    val predicted = plain(prediction, "predictionCol")
    val labelled = plain(label, "labelCol")
    val weighted = weight.map(plain(_, "weightCol"))
    if (skip) for (name <- weighted) frame = frame.filter(isFinite(col(name)))
    // Spark's summaries use any column with this name as the weights, even if the name is empty.
    val weightCol = weighted.getOrElse(if (frame.columns.contains("")) unique("noWeight") else "")
    if (frame.schema(predicted).dataType == VectorType) {
      byLabel(frame, predicted, labelled, weightCol, skip)
    } else {
      if (skip) frame = frame.filter(isFinite(col(labelled)))
      new ClassifiedRows(frame, predicted, labelled, weightCol)
    }
  }

  /** For multi-label classification, makes one row for each label of each row, with the class 0 or 1. */
  private def byLabel(
      frame: DataFrame,
      prediction: String,
      label: String,
      weight: String,
      skip: Boolean): ClassifiedRows = {
    val predictions = vector_to_array(col(prediction))
    val labels =
      if (frame.schema(label).dataType != VectorType) col(label).cast("array<double>")
      else when(col(label).isNotNull, vector_to_array(col(label)))
    val isValid = size(labels) === size(predictions) && forall(labels, isFinite(_))
    val valid = if (skip) frame.filter(isValid) else frame
    val refusal = "Labels MUST be finite, and one for each output. Drop the rows that have others."
    val checked = when(isValid, labels).otherwise(raise_error(lit(refusal)))
    val names = Seq(unique("prediction"), unique("label"))
    val cases = valid.select(col("*"), inline(arrays_zip(predictions, checked)).as(names))
    new ClassifiedRows(cases, names.head, names.last, weight)
  }

  private def unique(prefix: String): String = s"${prefix}_${UUID.randomUUID}"

  private def isFinite(number: Column): Column =
    abs(number.cast("double")) < Double.PositiveInfinity
}

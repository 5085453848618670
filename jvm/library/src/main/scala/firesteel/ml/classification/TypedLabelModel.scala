package firesteel.ml.classification

import java.util.UUID

import org.apache.spark.ml.Model
import org.apache.spark.ml.classification.MultilayerPerceptronClassificationSummary
import org.apache.spark.sql.functions.{array_position, lit, raise_error, when}
import org.apache.spark.sql.types.{StringType, StructField}
import org.apache.spark.sql.{Column, Dataset}

import firesteel.data.{Columns, ResolvedColumn}
import firesteel.ml.{ClassificationTrainingSummary, ClassifiedRows, FittedModel, TrainingRecord}
import firesteel.ml.params.LabelParams
import firesteel.ml.scoring.OutputColumn
import firesteel.objective.Classification
import firesteel.tabular.LayoutJson
import firesteel.tabular.encoding.{Classes, ClassTarget, Flags, Target}
import firesteel.train.TrainingResult

/**
 * What the tabular and pretrained classification models share. Their labels may have any type, such
 * as strings, and they predict classes in that type.
 */
private[firesteel] trait TypedLabelModel[M <: Model[M] with LabelParams]
    extends FittedModel[M, TrainingRecord]
    with LabelParams { this: Model[M] =>

  // These three overrides are for Py4J, which finds the methods of a class's direct traits, but not
  // those of the traits' parents.
  override def hasSummary: Boolean = super.hasSummary
  override def describe: String = super.describe
  override def saveWeights(path: String): Unit = super.saveWeights(path)

  /** The length of `probability`: the number of classes, or of labels in multi-label classification. */
  def numClasses: Int = target match {
    case one: Classes => one.listed.length
    case several => several.shares.length
  }

  /**
   * The classes in the label's own type, in the order of `probability`. That order is ascending, or
   * that of a pretrained model's own configuration.
   *
   * Whole numbers from 0 to 1,999 are their own positions, so numbers that never occurred in
   * training are listed too. In multi-label classification this has the labels' positions, or their
   * names if a pretrained model has names.
   */
  def labels: Array[Any] = target match {
    case one: Classes => one.labels.toArray
    case several: Flags if several.names.nonEmpty => several.names.toArray[Any]
    case several => several.shares.indices.toArray[Any]
  }

  /** The training summary. Its metrics by label are in the order of `labels`. */
  def summary: ClassificationTrainingSummary =
    trainingSummary.asInstanceOf[ClassificationTrainingSummary]

  /**
   * Evaluates the model on labelled rows. A class that did not occur in training counts as a wrong
   * prediction, and if it is a string it gets the index `numClasses`.
   */
  def evaluate(dataset: Dataset[_]): MultilayerPerceptronClassificationSummary =
    classified(dataset).summary

  /** What `fit` learned about the label: its classes, or its flags if it is multi-label. */
  private[firesteel] def target: ClassTarget

  /** The objective, which turns logits into probabilities and decisions. */
  private[firesteel] def classification: Classification

  /** Whether a numeric `labelCol` holds the indices of classes whose names are strings. */
  private[firesteel] def takesIndices: Boolean = false

  private[firesteel] final def targetJson: String = LayoutJson.encode(target)

  private[firesteel] final def summaryOf(
      rows: Dataset[_],
      solution: TrainingResult): ClassificationTrainingSummary =
    new ClassificationTrainingSummary(classified(rows), solution)

  /** The output columns that `transform` computes from the logits. */
  private[firesteel] final def classColumns: Seq[OutputColumn] = {
    val objective = classification
    val limits = thresholdsFor(target)
    val asLabel = target.labelOf
    val predictedLabel = nonEmptyValue(predictedLabelCol).map { name =>
      OutputColumn(
        StructField(name, target.dataType),
        logits => asLabel(objective.decide(logits, limits)))
    }
    val raw = nonEmptyValue(rawPredictionCol).map(OutputColumn.rawScores(_, objective))
    val probability = nonEmptyValue(probabilityCol).map(OutputColumn.probabilities(_, objective))
    val prediction = nonEmptyValue(predictionCol).map(OutputColumn.decisions(_, objective, limits))
    val numbered = target match {
      case one: Classes if one.predictions != one.names.indices.map(_.toDouble) =>
        val classes = new NumberedClasses(one)
        Seq(
          raw.map(classes.rawScores),
          probability.map(classes.probabilities),
          prediction.map(classes.decisions))
      case _ => Seq(raw, probability, prediction)
    }
    (numbered :+ predictedLabel).flatten
  }

  /** Scores the rows, and converts the label to the number that Spark's summaries need. */
  private def classified(dataset: Dataset[_]): ClassifiedRows = {
    val complete = (this: Model[M]).copy(namesForUnnamed(probabilityCol, predictionCol))
    val all = complete.transform(dataset)
    val decision = Columns.find(all.schema, complete.getPredictionCol, "predictionCol")
    val scored = if (decision.field.nullable) all.filter(decision.column.isNotNull) else all
    val weight = weightIn(dataset).map(_ => $(weightCol))
    target match {
      case one: Classes =>
        val index = s"labelIndex_${UUID.randomUUID}"
        val label = labelColumn(dataset)
        val isIndex = takesIndices && label.isNumeric && one.dataType == StringType
        val indexed = scored.withColumn(
          index,
          if (isIndex) label.column.cast("double") else indexOf(one, label))
        ClassifiedRows(indexed, complete.getPredictionCol, index, weight, skips)
      case _ => ClassifiedRows(scored, complete.getPredictionCol, $(labelCol), weight, skips)
    }
  }

  /** Each row's label as the number that `prediction` has for that class. */
  private def indexOf(classes: Classes, label: ResolvedColumn): Column = {
    val name = classes.kind.select(label)
    val position = array_position(lit(classes.names.toArray), name)
    val index =
      if (classes.predictsNumbers) name.cast("double")
      else when(position === 0, numClasses).otherwise(position - 1).cast("double")
    if (skips) index
    else when(name.isNull, raise_error(lit(Target.missing(label.name)))).otherwise(index)
  }
}

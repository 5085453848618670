package firesteel.ml.regression

import org.apache.spark.ml.linalg.Vector
import org.apache.spark.sql.Column
import org.apache.spark.sql.api.java.UDF2
import org.apache.spark.sql.functions.udf
import org.apache.spark.sql.types.{DoubleType, StructField}

import firesteel.data.{Preparation, ResolvedColumn, Source}
import firesteel.ml.scoring.OutputColumn
import firesteel.nn.{CustomLoss, Loss}
import firesteel.nn.plan.Names

/**
 * Builds two optional output columns of a regressor: `errorCol`, which holds each row's loss, and
 * an autoencoder's `reconstructionCol`.
 */
private[firesteel] object RowErrors {
  def field(name: String): StructField = StructField(name, DoubleType)

  /**
   * The column of an autoencoder's loss, against the normalised features that the network read. Its
   * function gets the network's `outputs` values, followed by those features.
   */
  def ofFeatures(name: String, loss: Loss, outputs: Int): OutputColumn =
    OutputColumn(
      field(name),
      both => CustomLoss.value(loss, both.take(outputs), both.drop(outputs)),
      // `Names.Given` stands for the network's input.
      second = Some(Names.Given))

  /** The column of an autoencoder's output, with the features' normalisation undone. */
  def reconstruction(name: String, preparation: Preparation): OutputColumn =
    OutputColumn(OutputColumn.vectorField(name, Some(preparation.shape.size)), preparation.restored)

  /**
   * Each row's loss against its label. It is null where the label is null or NaN and, if `skips`
   * says that `handleInvalid` is `skip`, where the label has the wrong length.
   */
  def ofLabel(
      prediction: Column,
      label: ResolvedColumn,
      loss: Loss,
      labelSize: Int,
      skips: Boolean): Column = {
    val name = label.name
    val error: UDF2[Any, Any, java.lang.Double] = (predicted, actual) => {
      val found = for {
        outputs <- numbers(predicted)
        targets <- numbers(actual) if !targets.exists(_.isNaN)
        if !skips || targets.length == labelSize
      } yield {
        require(
          targets.length == labelSize,
          s"The label '$name' has ${targets.length} values in a row, but the network has $labelSize outputs. Make them equal, or set handleInvalid to skip.")
        Double.box(CustomLoss.value(loss, outputs.clone(), targets.clone()))
      }
      found.orNull
    }
    udf(error, DoubleType)(prediction, Source.numberOrNumbers(label).column)
  }

  /** The values of one cell, or `None` if the cell or any of its elements is null. */
  private def numbers(value: Any): Option[Array[Double]] = value match {
    case vector: Vector => Some(vector.toArray)
    case number: Number => Some(Array(number.doubleValue))
    case list: Iterable[_] if !list.exists(_ == null) =>
      Some(list.map(_.asInstanceOf[Number].doubleValue).toArray)
    case _ => None
  }
}

package firesteel.ml.regression

import org.apache.spark.ml.linalg.Vector
import org.apache.spark.sql.Column
import org.apache.spark.sql.api.java.UDF2
import org.apache.spark.sql.functions.udf
import org.apache.spark.sql.types.{DoubleType, StructField}

import firesteel.data.{Preparation, ResolvedColumn, Source}
import firesteel.ml.scoring.OutputColumn
import firesteel.nn.Loss
import firesteel.nn.plan.Names

/** Builds a regressor's `errorCol` and `reconstructionCol`. */
private[firesteel] object RowErrors {
  def field(name: String): StructField = StructField(name, DoubleType)

  /** An autoencoder's loss, against the features as the network got them. */
  def ofFeatures(name: String, loss: Loss): OutputColumn =
    OutputColumn(
      field(name),
      both => mean(loss, both.take(both.length / 2), both.drop(both.length / 2)),
      second = Some(Names.Given))

  def reconstruction(name: String, preparation: Preparation): OutputColumn =
    OutputColumn(OutputColumn.vectorField(name, Some(preparation.shape.size)), preparation.restored)

  /**
   * Null where the label is missing, as null or NaN. If it `skips`, also where it has another
   * length.
   */
  def ofLabel(prediction: Column, label: ResolvedColumn, loss: Loss, skips: Boolean): Column = {
    val name = label.name
    val error: UDF2[Any, Any, java.lang.Double] = (own, wanted) => {
      val found = for {
        outputs <- numbers(own)
        targets <- numbers(wanted) if !targets.exists(_.isNaN)
        if !skips || targets.length == outputs.length
      } yield {
        require(
          outputs.length == targets.length,
          s"The label '$name' has ${targets.length} values in a row, but the network has ${outputs.length} outputs. Make them equal, or set handleInvalid to skip.")
        Double.box(mean(loss, outputs, targets))
      }
      found.orNull
    }
    udf(error, DoubleType)(prediction, Source.numberOrNumbers(label).column)
  }

  private def numbers(value: Any): Option[Array[Double]] = value match {
    case vector: Vector => Some(vector.toArray)
    case number: Number => Some(Array(number.doubleValue))
    case list: Iterable[_] if !list.exists(_ == null) =>
      Some(list.map(_.asInstanceOf[Number].doubleValue).toArray)
    case _ => None
  }

  private def mean(loss: Loss, outputs: Array[Double], targets: Array[Double]): Double = {
    var sum = 0.0
    for (at <- outputs.indices) {
      val gap = (outputs(at) - targets(at)).abs
      sum += (loss match {
        case Loss.Huber(delta) => if (gap <= delta) gap * gap / 2 else delta * (gap - delta / 2)
        case Loss.AbsoluteError => gap
        case _ => gap * gap
      })
    }
    sum / outputs.length
  }
}

package firesteel.ml.classification

import org.apache.spark.ml.attribute.NominalAttribute
import org.apache.spark.ml.linalg.{Vector, Vectors}

import firesteel.ml.scoring.OutputColumn
import firesteel.tabular.encoding.Classes

/**
 * Gives numeric labels the outputs that Spark's own classifiers would: `prediction` is the label
 * itself, and indexes `probability` and `rawPrediction`. The network has outputs only for the
 * classes that occurred in training, so those vectors are padded for the numbers in between.
 *
 * For instance, the labels 1 and 4 give a network with two outputs, and vectors of five elements.
 * Each method wraps a column that was built for the network's own outputs.
 */
private[firesteel] final class NumberedClasses(classes: Classes) extends Serializable {
  private val positions: Array[Int] = classes.positions.toArray
  private val predictions: Array[Double] = classes.predictions.toArray
  private val size: Int = positions.last + 1

  /** Absent classes get a score so low that their softmax probability is exactly zero. */
  def rawScores(column: OutputColumn): OutputColumn = padded(column, scores => scores.min - 1000)

  def probabilities(column: OutputColumn): OutputColumn = padded(column, _ => 0.0)

  def decisions(column: OutputColumn): OutputColumn = {
    val (name, index) = (column.field.name, column.value)
    val field =
      if (!classes.isIndexed) OutputColumn.predictionField(name, isVector = false)
      else NominalAttribute.defaultAttr.withName(name).withNumValues(size).toStructField()
    OutputColumn(field, logits => predictions(index(logits).asInstanceOf[Double].toInt))
  }

  /** Pads a vector column. `absent` returns the value for the numbers that are not a class. */
  private def padded(column: OutputColumn, absent: Array[Double] => Double): OutputColumn = {
    val compact = column.value
    OutputColumn(
      OutputColumn.vectorField(column.field.name, Some(size)),
      logits => {
        val values = compact(logits).asInstanceOf[Vector].toArray
        val all = new Array[Double](size)
        java.util.Arrays.fill(all, absent(values))
        for (at <- positions.indices) all(positions(at)) = values(at)
        Vectors.dense(all)
      })
  }
}

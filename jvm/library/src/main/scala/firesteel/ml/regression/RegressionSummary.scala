package firesteel.ml

import org.apache.spark.sql.DataFrame

import firesteel.data.{Columns, Examples, Source}
import firesteel.task.KryoSafe
import firesteel.train.TrainingResult

/**
 * A regressor's error metrics on a dataset, weighted by `weightCol`. For a vector label they are
 * averaged over its elements. All are computed in one Spark job, when the first is read.
 */
class RegressionSummary private[firesteel] (residuals: Residuals) {
  private lazy val totals: ErrorSums = residuals.totals

  def predictions: DataFrame = residuals.predictions
  def predictionCol: String = residuals.predictionCol
  def labelCol: String = residuals.labelCol

  def numInstances: Long = totals.rows
  def meanSquaredError: Double = totals.squared / totals.weight / totals.means.length
  def rootMeanSquaredError: Double = math.sqrt(meanSquaredError)
  def meanAbsoluteError: Double = totals.absolute / totals.weight / totals.means.length

  /**
   * The coefficient of determination: 1 minus the ratio of the squared errors to the labels'
   * squared deviations from their means.
   */
  def r2: Double = 1 - totals.squared / totals.deviations
}

/** The summary on the training rows, with the history of the fit added. */
final class RegressionTrainingSummary private[firesteel] (
    residuals: Residuals,
    private[firesteel] val solution: TrainingResult)
    extends RegressionSummary(residuals) with TrainingRecord {

  /** The loss at the start, and after each epoch or iteration. */
  def objectiveHistory: Array[Double] = TrainingRecord.objectiveHistory(solution)
  def totalIterations: Int = solution.epochs.length
}

/** A regressor's predictions, with the `examples` that read each row's label and weight. */
private[firesteel] final class Residuals(
    val predictions: DataFrame,
    val predictionCol: String,
    val labelCol: String,
    examples: Examples) {

  /** Runs the Spark job. Rows that are skipped as invalid, or have a weight of 0, do not count. */
  def totals: ErrorSums = {
    val found = Columns.find(predictions.schema, predictionCol, "predictionCol")
    val predicted = Source.numberOrNumbers(found)
    val read = predicted.reader
    val rows = examples.beside(predictions, predicted.column) { (example, row, position) =>
      // An autoencoder has no target, and its label is its input.
      val label = example.target.getOrElse(example.inputs.head)
      ErrorSums.of(label.toArray, read(row, position).toArray, example.weight)
    }
    val counted = rows.flatMap(_.toOption).filter(_.weight > 0)
    val sums = KryoSafe.collect(counted.mapPartitions(_.reduceLeftOption(_.add(_)).iterator))
    require(
      sums.nonEmpty,
      "The data has no rows to evaluate: it is empty, or each row has a weight of 0 or was " +
        "skipped as invalid. Check the source and its filters, weightCol and handleInvalid.")
    sums.reduceLeft(_.add(_))
  }
}

/**
 * Weighted sums of the errors of some rows. `means` and `deviations` are the labels' means and
 * their summed squared deviations, which `add` pools exactly.
 */
private[firesteel] final case class ErrorSums(
    rows: Long,
    weight: Double,
    squared: Double,
    absolute: Double,
    means: Array[Double],
    deviations: Double) {

  /** Combines the sums of two sets of rows. The deviations are pooled by Chan's formula. */
  def add(other: ErrorSums): ErrorSums = {
    val share = other.weight / (weight + other.weight)
    val joined = means.clone()
    var gaps = 0.0
    for (at <- joined.indices) {
      val gap = other.means(at) - means(at)
      joined(at) += share * gap
      gaps += gap * gap
    }
    ErrorSums(
      rows + other.rows,
      weight + other.weight,
      squared + other.squared,
      absolute + other.absolute,
      joined,
      deviations + other.deviations + gaps * weight * share)
  }
}

private[firesteel] object ErrorSums {

  /** The sums of a single row. */
  def of(label: Array[Double], prediction: Array[Double], weight: Double): ErrorSums = {
    require(
      prediction.length == label.length,
      s"The network has ${prediction.length} outputs for a label of ${label.length} values, which " +
        "only its customLoss can compare. Set errorCol for each row's loss.")
    var squared = 0.0
    var absolute = 0.0
    for (at <- label.indices) {
      val error = prediction(at) - label(at)
      squared += error * error
      absolute += error.abs
    }
    ErrorSums(1L, weight, weight * squared, weight * absolute, label, 0.0)
  }
}

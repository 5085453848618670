package firesteel.ml

import java.util.Arrays

import org.apache.spark.sql.types.{DoubleType, IntegerType, StructType}
import org.apache.spark.sql.{DataFrame, Row}

import firesteel.train.Solution

/** How a fit went. Every training summary has these. */
private[firesteel] trait TrainingRecord {
  def predictions: DataFrame

  private[firesteel] def solution: Solution

  /**
   * A row for each epoch or iteration: `epoch`, `loss`, `validationLoss`, `validationMetric`,
   * `rowsPerSecond` and `seconds`. Without validation its two columns are null.
   */
  def history: DataFrame = {
    val figures = Seq("loss", "validationLoss", "validationMetric", "rowsPerSecond", "seconds")
    val schema = figures.foldLeft(new StructType().add("epoch", IntegerType))(_.add(_, DoubleType))
    val rows = solution.epochs.map { epoch =>
      val loss = epoch.validation.map(scores => Double.box(scores.loss)).orNull
      val metric = epoch.validation.map(scores => Double.box(scores.metric)).orNull
      Row(epoch.number, epoch.loss, loss, metric, epoch.rowsPerSecond, epoch.seconds)
    }
    predictions.sparkSession.createDataFrame(Arrays.asList(rows: _*), schema)
  }

  /** The epoch whose weights the model has: the one that validated best, or else the last. */
  def bestEpoch: Int = solution.bestEpoch.getOrElse(solution.epochs.length)

  /** The training and validation rows that `handleInvalid` left out. */
  def skippedRows: Long = solution.skippedRows

  /** The sizes that `sgd` or `adam` ran with. Both are 0 for other solvers. */
  def numWorkers: Int = solution.sizes.fold(0)(_.workers)
  def stepsPerRound: Int = solution.sizes.fold(0)(_.stepsPerRound)
}

private[firesteel] object TrainingRecord {
  def objectiveHistory(solution: Solution): Array[Double] =
    (solution.initialLoss +: solution.epochs.map(_.loss)).toArray
}

package firesteel.ml

import java.util.Arrays

import org.apache.spark.sql.types.{DoubleType, IntegerType, StructType}
import org.apache.spark.sql.{DataFrame, Row, SparkSession}

import firesteel.train.TrainingResult

/** The history of a fit, which every training summary includes. */
private[firesteel] trait TrainingRecord {
  def predictions: DataFrame

  private[firesteel] def session: SparkSession = predictions.sparkSession

  /** What the trainer returned. */
  private[firesteel] def solution: TrainingResult

  /**
   * One row for each epoch or iteration, with the columns `epoch`, `loss`, `validationLoss`,
   * `validationMetric`, `rowsPerSecond` and `seconds`. The two validation columns are null if there
   * were no validation rows.
   */
  def history: DataFrame = {
    val figures = Seq("loss", "validationLoss", "validationMetric", "rowsPerSecond", "seconds")
    val schema = figures.foldLeft(new StructType().add("epoch", IntegerType))(_.add(_, DoubleType))
    val rows = solution.epochs.map { epoch =>
      val loss = epoch.validation.map(scores => Double.box(scores.loss)).orNull
      val metric = epoch.validation.map(scores => Double.box(scores.metric)).orNull
      Row(epoch.number, epoch.loss, loss, metric, epoch.rowsPerSecond, epoch.seconds)
    }
    session.createDataFrame(Arrays.asList(rows: _*), schema)
  }

  /** The epoch whose weights the model has: the one with the best validation loss, or else the last. */
  def bestEpoch: Int = solution.bestEpoch.getOrElse(solution.epochs.length)

  /** The number of training and validation rows that `handleInvalid` left out. */
  def skippedRows: Long = solution.skippedRows

  /** The number of workers that `sgd` or `adam` trained on, or 0 for another solver. */
  def numWorkers: Int = solution.sizes.fold(0)(_.workers)

  /**
   * The optimizer steps that each worker took between two averagings of the workers' weights, or 0
   * for a full-batch solver.
   */
  def stepsPerRound: Int = solution.sizes.fold(0)(_.stepsPerRound)
}

private[firesteel] object TrainingRecord {

  /** The loss at the start, and after each epoch or iteration, as Spark's summaries list it. */
  def objectiveHistory(solution: TrainingResult): Array[Double] =
    (solution.initialLoss +: solution.epochs.map(_.loss)).toArray
}

package firesteel.ml

import org.apache.spark.sql.{DataFrame, Dataset, SparkSession}

import firesteel.train.TrainingResult

/**
 * The history of a [[TextEmbedderTuner]]'s fit. Its validation metric is the recall at 10.
 *
 * @param stepSize the learning rate that was set, or that `fit` chose
 */
final class EmbeddingTrainingSummary private[firesteel] (
    embedder: TextEmbedder,
    rows: Dataset[_],
    private[firesteel] val solution: TrainingResult,
    val stepSize: Double)
    extends TrainingRecord {

  /** All rows that `fit` was given, with the embeddings of their `inputCol`. */
  override lazy val predictions: DataFrame = embedder.transform(rows)

  /** The loss at the start, and after each epoch. */
  def objectiveHistory: Array[Double] = TrainingRecord.objectiveHistory(solution)
  def totalIterations: Int = solution.epochs.length

  /** Reading `history` then broadcasts no weights. */
  private[firesteel] override def session: SparkSession = rows.sparkSession
}

package firesteel.ml.scoring

import org.apache.spark.util.LongAccumulator
import org.slf4j.LoggerFactory

import firesteel.data.Skipped

/**
 * Applies `handleInvalid` to the results of one partition.
 *
 * @param counter counts the invalid rows that are left out. Without it they are kept, and fail a
 *   query that reads their outputs
 */
private[scoring] final class SkippedRows(counter: Option[LongAccumulator]) {
  private var skipped = Skipped()

  /** Replaces the [[ScoreBytes]] of each skipped row with null, in place. */
  def marked(results: Array[Array[Byte]]): Array[Array[Byte]] = {
    for (total <- counter; row <- results.indices if ScoreBytes.isInvalid(results(row))) {
      skipped = skipped.add(Skipped(1, ScoreBytes.causeOf(results(row))))
      total.add(1L)
      results(row) = null
    }
    results
  }

  def log(): Unit =
    if (skipped.rows > 0) {
      LoggerFactory.getLogger("firesteel.ml").warn(
        s"transform skipped ${skipped.rows} invalid rows of a partition, " +
          s"the first for this cause: ${skipped.firstCause}")
    }
}

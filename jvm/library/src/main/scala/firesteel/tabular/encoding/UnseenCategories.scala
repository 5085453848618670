package firesteel.tabular.encoding

import org.apache.spark.util.LongAccumulator
import org.apache.spark.{SparkContext, TaskContext}
import org.slf4j.LoggerFactory

/**
 * Counts, while a tabular model scores, the categories of a column that were absent or rare in
 * training. The total is shown in the Spark UI, and each task, which has its own copy of this
 * object, logs its count when it ends.
 */
private[firesteel] final class UnseenCategories(column: String, context: SparkContext)
    extends Serializable {
  private val total: LongAccumulator =
    context.longAccumulator(s"Firesteel unseen categories in $column")
  private var inTask: Long = 0

  /** Counts one value. A task's first call also arranges for its log line. */
  def count(): Unit = {
    if (inTask == 0) {
      Option(TaskContext.get()).foreach(_.addTaskCompletionListener[Unit] { _ =>
        LoggerFactory.getLogger("firesteel.ml").warn(
          s"$inTask values of '$column' in a partition were unseen in training, or too rare to learn")
      })
    }
    inTask += 1
    total.add(1L)
  }
}

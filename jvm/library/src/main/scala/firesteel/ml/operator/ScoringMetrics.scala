package firesteel.ml.operator

import org.apache.spark.SparkContext
import org.apache.spark.sql.execution.metric.{SQLMetric, SQLMetrics}

import firesteel.ml.scoring.ScoringJob
import firesteel.nn.Precision

/** The numbers of rows that the Spark UI shows for a [[ScoringExec]]. */
private[operator] final class ScoringMetrics private (val byName: Map[String, SQLMetric])
    extends Serializable {

  /** Counts rows that a network ran on in `precision`, and repeats that got an earlier row's scores. */
  def add(scored: Long, precision: Precision, repeated: Long): Unit = {
    byName("scoredRows") += scored
    byName.get(s"${precision}Rows").foreach(_ += scored)
    byName.get("repeatedRows").foreach(_ += repeated)
  }
}

private[operator] object ScoringMetrics {

  /** With the precision `auto`, the rows are also counted by what their executor chose. */
  def apply(context: SparkContext, job: ScoringJob): ScoringMetrics = {
    val choices =
      if (job.spec.precision == Precision.Auto) Seq[Precision](Precision.BFloat16, Precision.Float)
      else Nil
    val titles = Map("scoredRows" -> "number of scored rows") ++
      choices.map(precision => s"${precision}Rows" -> s"number of rows scored in $precision") ++
      (if (job.hasCostlyInputs) Seq("repeatedRows" -> "number of repeated rows") else Nil)
    new ScoringMetrics(titles.map { case (name, title) =>
      name -> SQLMetrics.createMetric(context, title)
    })
  }
}

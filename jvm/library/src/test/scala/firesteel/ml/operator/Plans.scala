package firesteel.ml.operator

import org.apache.spark.sql.DataFrame
import org.apache.spark.sql.catalyst.expressions.{Expression, ScalaUDF}
import org.apache.spark.sql.execution.adaptive.AdaptiveSparkPlanHelper
import org.apache.spark.sql.execution.datasources.v2.{BatchScanExec, FileScan}
import org.apache.spark.sql.execution.{FileSourceScanExec, SparkPlan}

/** What a query's physical plan holds. */
object Plans extends AdaptiveSparkPlanHelper {
  def nodes(query: DataFrame): Seq[SparkPlan] =
    collectWithSubqueries(query.queryExecution.executedPlan) { case node => node }

  private[firesteel] def operators(query: DataFrame): Seq[ScoringExec] =
    nodes(query).collect { case scoring: ScoringExec => scoring }

  /** Runs the query. */
  def scoredRows(query: DataFrame): Long = {
    query.collect()
    operators(query).map(_.metrics("scoredRows").value).sum
  }

  def scoresRowByRow(query: DataFrame): Boolean =
    nodes(query).exists { node =>
      !node.isInstanceOf[ScoringExec] && !node.isInstanceOf[FileSourceScanExec] &&
      node.expressions.exists(Scores.within)
    }

  /** Each scan's columns, pushed filters and partition filters. */
  def scans(query: DataFrame): Seq[String] = {
    def shown(filters: Seq[Expression]) = {
      val plain = filters.filterNot(_.exists(_.isInstanceOf[ScalaUDF]))
      plain.map(_.sql).distinct.sorted.mkString(", ")
    }
    val found = nodes(query).collect {
      case scan: FileSourceScanExec =>
        val pushed = scan.metadata("PushedFilters")
        s"${scan.requiredSchema.catalogString} $pushed ${shown(scan.partitionFilters)}"
      case batches: BatchScanExec =>
        val scan = batches.scan.asInstanceOf[FileScan]
        s"${scan.readSchema().catalogString} ${shown(scan.partitionFilters)} " +
          scan.description().replaceAll(".*(PushedFilters: \\[.*?\\]).*", "$1")
    }
    found.sorted
  }
}

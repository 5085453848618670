package firesteel.ml.operator

import org.apache.spark.rdd.RDD
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.catalyst.plans.physical.Partitioning
import org.apache.spark.sql.execution.metric.SQLMetric
import org.apache.spark.sql.execution.{SparkPlan, UnaryExecNode}
import org.apache.spark.sql.vectorized.{ColumnVector, ColumnarBatch}

import firesteel.task.ScoringCores

/**
 * The physical operator of [[ScoringNode]], which runs a network on its child's rows. It works on
 * columnar batches if its child gives them, and on rows otherwise.
 *
 * @param result the column that holds each row's encoded outputs
 * @param derived if it is given, the operator appends these columns, which are computed from
 *   `result`, instead of `result` itself
 */
private[firesteel] final case class ScoringExec(
    scores: Scores,
    result: Attribute,
    derived: Option[Seq[NamedExpression]],
    child: SparkPlan)
    extends UnaryExecNode {

  override def output: Seq[Attribute] = child.output ++ appended.map(_.toAttribute)
  override def producedAttributes: AttributeSet = AttributeSet(result)
  override def outputPartitioning: Partitioning = child.outputPartitioning
  override def outputOrdering: Seq[SortOrder] = child.outputOrdering
  override def nodeName: String = "FiresteelScoring"

  override def supportsColumnar: Boolean = child.supportsColumnar && derived.isEmpty

  override def vectorTypes: Option[Seq[String]] =
    child.vectorTypes.map(_ :+ classOf[ColumnVector].getName)

  private lazy val rowCounts: ScoringMetrics = ScoringMetrics(sparkContext, scores.job)
  override def metrics: Map[String, SQLMetric] = rowCounts.byName

  override protected def doExecute(): RDD[InternalRow] = {
    val start = partitionScorers
    val schema = child.schema
    val bufferedColumns = child.output ++ appended.map(_.toAttribute.newInstance()) :+ result
    val added = appended.map(BindReferences.bindReference[Expression](_, bufferedColumns))
    child.execute().mapPartitionsWithIndex { (index, rows) =>
      new RowScoring(start(index), schema, added).apply(rows)
    }
  }

  override protected def doExecuteColumnar(): RDD[ColumnarBatch] = {
    val start = partitionScorers
    val width = child.output.length
    child.executeColumnar().mapPartitionsWithIndex { (index, batches) =>
      val scorer = start(index)
      scorer.closedAfter(batches.map(ScoreVector.appended(_, width, scorer)))
    }
  }

  override protected def withNewChildInternal(other: SparkPlan): ScoringExec = copy(child = other)

  private def appended: Seq[NamedExpression] = derived.getOrElse(Seq(result))

  /**
   * Makes a partition's scorer. The function is sent to the tasks, so it must not capture this
   * plan.
   */
  private def partitionScorers: Int => PartitionScorer = {
    val job = scores.job
    val inputs = scores.children.map(BindReferences.bindReference(_, child.output))
    val counts = rowCounts
    val executorCores = ScoringCores.ofExecutors(sparkContext)
    index => new PartitionScorer(job, inputs, index, executorCores, counts)
  }
}

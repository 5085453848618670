package firesteel.ml.operator

import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.{BoundReference, Expression, UnsafeProjection}
import org.apache.spark.sql.execution.metric.SQLMetric

import firesteel.Cancellation
import firesteel.data.Blocks
import firesteel.ml.scoring.{BlockScorer, ScoringJob}
import firesteel.nn.plan.Plan

/**
 * Scores one partition for [[ScoringExec]], in blocks, which are the batches of rows that the
 * network takes in one call. It starts its network on the first block, so an empty partition costs
 * nothing.
 *
 * @param inputs the network's input expressions, bound to the partition's rows
 */
private[operator] final class PartitionScorer(
    job: ScoringJob,
    inputs: Seq[Expression],
    partition: Int,
    scoredRows: SQLMetric) {

  /** If every input is a plain column, the rows are read in place, without a projection. */
  private val columns: Seq[Int] = inputs.collect { case column: BoundReference => column.ordinal }
  private val computesInputs: Boolean = columns.length < inputs.length
  private var started: Option[BlockScorer] = None

  private lazy val computed: UnsafeProjection = projectionOf(inputs)

  lazy val blockRows: Int = Blocks.rowLimit(plan, training = false)

  def plan: Plan = job.spec.plan

  def projectionOf(values: Seq[Expression]): UnsafeProjection = {
    val projection = UnsafeProjection.create(values)
    projection.initialize(partition)
    projection
  }

  /**
   * Returns the encoded outputs of each row. If they are sequences it may stop early, after at
   * least one row, and the caller must ask again for the rest.
   */
  def score(rows: Int, row: Int => InternalRow): Array[Array[Byte]] = {
    Cancellation.check()
    val scorer = started.getOrElse {
      job.startInTask((if (computesInputs) inputs.indices else columns).toArray)
    }
    started = Some(scorer)
    val results = scorer.score(rows, if (computesInputs) index => computed(row(index)) else row)
    scoredRows += results.length.toLong
    results
  }

  /**
   * Closes the network when `items` ends. A coalesced task runs many partitions, and must not hold
   * a network for each until the task ends.
   */
  def closedAfter[A](items: Iterator[A]): Iterator[A] = items ++ {
    started.foreach(_.close())
    Iterator.empty
  }
}

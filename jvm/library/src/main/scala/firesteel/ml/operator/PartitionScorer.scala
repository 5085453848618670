package firesteel.ml.operator

import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.{BoundReference, Expression, UnsafeProjection}

import firesteel.Cancellation
import firesteel.data.Blocks
import firesteel.ml.scoring.{DistinctScorer, ScoringJob}
import firesteel.nn.Precision
import firesteel.nn.plan.Plan

/**
 * Scores one partition for [[ScoringExec]], in blocks, which are the batches of rows that the
 * network takes in one call. It starts its network on the first block, so an empty partition costs
 * nothing.
 *
 * @param inputs the network's input expressions, bound to the partition's rows
 * @param executorCores the cores of the executor, of which the task may borrow the idle ones
 */
private[operator] final class PartitionScorer(
    job: ScoringJob,
    inputs: Seq[Expression],
    partition: Int,
    executorCores: Int,
    metrics: ScoringMetrics) {

  private val columns: Seq[Int] = inputs.collect { case column: BoundReference => column.ordinal }

  /**
   * Plain columns are read in place, without a projection. Texts and images always get one, because
   * the scorer copies their rows, and should not copy the other columns.
   */
  private val computesInputs: Boolean = columns.length < inputs.length || job.hasCostlyInputs
  private lazy val scorer: DistinctScorer = {
    val positions = if (computesInputs) inputs.indices else columns
    job.startInTask(positions.toArray, executorCores, borrowsCores = true)
  }

  private lazy val computed: UnsafeProjection = projectionOf(inputs)

  private lazy val precision: Precision = job.spec.localPrecision

  lazy val blockRows: Int = Blocks.rowLimit(plan, training = false)

  /** How many blocks of rows to bring to the next call of `score`, at most. */
  def blocksAtOnce(): Int = scorer.blocksAtOnce()

  def plan: Plan = job.spec.plan

  def projectionOf(values: Seq[Expression]): UnsafeProjection = {
    val projection = UnsafeProjection.create(values)
    projection.initialize(partition)
    projection
  }

  /**
   * Returns the encoded outputs of each row. If those or the inputs are large it may stop early,
   * after at least one row, and the caller must ask again for the rest.
   */
  def score(rows: Int, row: Int => InternalRow): Array[Array[Byte]] = {
    Cancellation.check()
    val repeatedBefore = scorer.repeatedRows
    val results = scorer.score(rows, if (computesInputs) index => computed(row(index)) else row)
    val repeated = scorer.repeatedRows - repeatedBefore
    metrics.add(results.length - repeated, precision, repeated)
    results
  }

  /**
   * Closes the network when `items` ends. A coalesced task runs many partitions, and must not hold
   * a network for each until the task ends.
   */
  def closedAfter[A](items: Iterator[A]): Iterator[A] = items ++ {
    scorer.close()
    Iterator.empty
  }
}

package firesteel.ml.operator

import org.apache.spark.TaskContext
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.codegen.CodegenFallback
import org.apache.spark.sql.catalyst.expressions.{Expression, GenericInternalRow}
import org.apache.spark.sql.types.{BinaryType, DataType}

import firesteel.ml.scoring.{DistinctScorer, ScoringJob}

/**
 * Scores each row as it arrives, for a real-time or continuous stream, where waiting for a block to
 * fill could take any time. It runs in Spark's own projection, because real-time mode allows no
 * operator from another library.
 */
private[operator] final case class ImmediateScores(scorer: TaskScorer, children: Seq[Expression])
    extends Expression
    with CodegenFallback {

  override def dataType: DataType = BinaryType
  override def nullable: Boolean = scorer.job.skipped.nonEmpty
  override def prettyName: String = "firesteel_scores"

  override def eval(row: InternalRow): Any =
    scorer(new GenericInternalRow(children.map(_.eval(row)).toArray))

  override protected def flatArguments: Iterator[Any] =
    children.iterator ++ Iterator(scorer.job.precisionInPlan)

  override protected def withNewChildrenInternal(inputs: IndexedSeq[Expression]): ImmediateScores =
    copy(children = inputs)
}

/**
 * Holds one network for as long as a task runs, since each task deserialises its own copy. The
 * expression cannot hold the network itself, because a continuous task copies it for every epoch of
 * its stream.
 *
 * @param inputs the number of input columns
 * @param executorCores the cores of the executor, whose tasks share the heap for repeated inputs
 */
private[operator] final class TaskScorer(val job: ScoringJob, inputs: Int, executorCores: Int)
    extends Serializable {
  @transient
  private lazy val started: DistinctScorer = {
    // The task never ends, so it keeps to the cores that Spark reserved for it.
    val scorer = job.startInTask(Array.range(0, inputs), executorCores, borrowsCores = false)
    TaskContext.get().addTaskCompletionListener[Unit](_ => scorer.close())
    scorer
  }

  def apply(row: InternalRow): Array[Byte] = started.score(1, _ => row).head
}

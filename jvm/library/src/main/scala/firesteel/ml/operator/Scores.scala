package firesteel.ml.operator

import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.codegen.CodegenFallback
import org.apache.spark.sql.catalyst.expressions.{Expression, GenericInternalRow}
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan
import org.apache.spark.sql.catalyst.trees.TreePattern
import org.apache.spark.sql.types.{BinaryType, DataType}

import firesteel.ml.scoring.ScoringJob

/**
 * The expression that runs a network on a row's inputs. Its value is all the outputs, encoded by
 * `ScoreBytes`, or null for a skipped row.
 *
 * The optimiser sees a deterministic function, like the UDFs of Spark's own models, and so treats
 * both alike. [[InsertScoringOperator]] then moves it into an operator that scores many rows in
 * each call. In a session without that rule, it scores one row at a time.
 */
private[firesteel] final case class Scores(
    job: ScoringJob,
    children: Seq[Expression],
    inputPlan: InputPlan)
    extends Expression
    with CodegenFallback {

  override def dataType: DataType = BinaryType
  override def nullable: Boolean = job.skipped.nonEmpty
  override def prettyName: String = "firesteel_scores"

  /** Passing for a UDF keeps the expression out of runtime filters, which would evaluate it twice. */
  override protected val nodePatterns: Seq[TreePattern.TreePattern] = Seq(TreePattern.SCALA_UDF)

  /**
   * From Spark 4.2 this overrides a method that keeps filters on the value from being pushed below
   * it.
   */
  def expensive: Boolean = true

  override def eval(row: InternalRow): Any =
    job.scoreOne(new GenericInternalRow(children.map(_.eval(row)).toArray))

  override protected def flatArguments: Iterator[Any] =
    children.iterator ++ Iterator(job.precisionInPlan)

  override protected def withNewChildrenInternal(inputs: IndexedSeq[Expression]): Scores =
    copy(children = inputs)
}

private[firesteel] object Scores {
  def within(expression: Expression): Boolean = expression.exists(_.isInstanceOf[Scores])

  /** The scores in a node's own expressions, not counting its children's. */
  def of(node: LogicalPlan): Seq[Scores] =
    node.expressions.flatMap(_.collect { case scores: Scores => scores })
}

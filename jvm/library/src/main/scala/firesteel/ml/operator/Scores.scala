package firesteel.ml.operator

import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.codegen.CodegenFallback
import org.apache.spark.sql.catalyst.expressions.{Expression, GenericInternalRow}
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan
import org.apache.spark.sql.catalyst.trees.TreePattern
import org.apache.spark.sql.types.{BinaryType, DataType}

import firesteel.ml.scoring.ScoringJob

/**
 * What a network gives for a row's inputs, as `ScoreBytes`, or null for a skipped row.
 *
 * The optimiser sees a deterministic function, like the UDFs of Spark's own models, and so treats
 * both alike. [[Batching]] then hands it to an operator. Where that rule does not reach, it scores
 * one row at a time.
 */
private[firesteel] final case class Scores(
    job: ScoringJob,
    children: Seq[Expression],
    lineage: Lineage)
    extends Expression
    with CodegenFallback {

  override def dataType: DataType = BinaryType
  override def nullable: Boolean = job.skipped.nonEmpty
  override def prettyName: String = "firesteel_scores"

  /** It keeps the expression out of runtime filters, which would repeat it. */
  override protected val nodePatterns: Seq[TreePattern.TreePattern] = Seq(TreePattern.SCALA_UDF)

  /** From Spark 4.2, this overrides a method by which filters on its value stay above it. */
  def expensive: Boolean = true

  override def eval(row: InternalRow): Any =
    job.scoreOne(new GenericInternalRow(children.map(_.eval(row)).toArray))

  override protected def flatArguments: Iterator[Any] = children.iterator

  override protected def withNewChildrenInternal(inputs: IndexedSeq[Expression]): Scores =
    copy(children = inputs)
}

private[firesteel] object Scores {
  def within(expression: Expression): Boolean = expression.exists(_.isInstanceOf[Scores])

  /** In the node's own expressions, and not in its children's. */
  def of(node: LogicalPlan): Seq[Scores] =
    node.expressions.flatMap(_.collect { case scores: Scores => scores })
}

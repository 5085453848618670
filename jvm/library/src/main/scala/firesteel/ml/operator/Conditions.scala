package firesteel.ml.operator

import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.codegen._
import org.apache.spark.sql.catalyst.expressions.{And, Expression, Or, Predicate}
import org.apache.spark.sql.catalyst.plans.logical.{Filter, LogicalPlan}

/**
 * Helps the optimiser rules of scoring to split a filter's condition into the parts that need a
 * network's outputs, which are [[Scores]], and the parts that can be decided without them.
 */
private[firesteel] object Conditions {

  /** The terms of a conjunction. */
  def parts(condition: Expression): Seq[Expression] = condition match {
    case And(left, right) => parts(left) ++ parts(right)
    case _ => Seq(condition)
  }

  def filtered(conditions: Seq[Expression], plan: LogicalPlan): LogicalPlan =
    conditions.reduceOption(And).fold(plan)(Filter(_, plan))

  /** Splits a filter in two. The lower one has all that can be decided before scoring. */
  def divided(filter: Filter): LogicalPlan = {
    val (beforeScoring, afterScoring) =
      parts(filter.condition).partition(term => term.deterministic && !Scores.within(term))
    filtered(afterScoring, filtered(beforeScoring ++ weakened(afterScoring), filter.child))
  }

  /**
   * What disjunctions imply without their scores, so that a scan can still prune partitions. For
   * instance, `(day = 1 and prediction = 0) or day = 2` implies `day = 1 or day = 2`.
   */
  def weakened(conditions: Seq[Expression]): Seq[Expression] =
    conditions.collect { case either: Or if either.deterministic => withoutScores(either) }

  private def withoutScores(condition: Expression): Expression = condition match {
    case _ if !Scores.within(condition) => condition
    case _: And | _: Or => condition.mapChildren(withoutScores)
    case _ => OpaqueTrue(condition.references.toSeq)
  }
}

/**
 * Always true, but the optimiser cannot know that. It stands in for a condition on scores, and
 * keeps that condition's references, so that a data source treats the two alike.
 */
private[firesteel] final case class OpaqueTrue(children: Seq[Expression]) extends Predicate {
  override def nullable: Boolean = false
  override def eval(row: InternalRow): Any = true

  override protected def doGenCode(context: CodegenContext, result: ExprCode): ExprCode =
    ExprCode(FalseLiteral, TrueLiteral)

  override protected def withNewChildrenInternal(columns: IndexedSeq[Expression]): OpaqueTrue =
    copy(children = columns)
}

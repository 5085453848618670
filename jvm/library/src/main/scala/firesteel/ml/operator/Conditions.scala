package firesteel.ml.operator

import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.codegen._
import org.apache.spark.sql.catalyst.expressions.{And, Expression, Or, Predicate}
import org.apache.spark.sql.catalyst.plans.logical.{Filter, LogicalPlan}

/** Divides conditions into what needs scores and what does not. */
private[firesteel] object Conditions {
  def parts(condition: Expression): Seq[Expression] = condition match {
    case And(left, right) => parts(left) ++ parts(right)
    case _ => Seq(condition)
  }

  def filtered(conditions: Seq[Expression], plan: LogicalPlan): LogicalPlan =
    conditions.reduceOption(And).fold(plan)(Filter(_, plan))

  /** The filter, above another with all that can be decided before scoring. */
  def divided(filter: Filter): LogicalPlan = {
    val (plain, late) =
      parts(filter.condition).partition(own => own.deterministic && !Scores.within(own))
    filtered(late, filtered(plain ++ weakened(late), filter.child))
  }

  /** A scan prunes partitions by what is left of `(day = 1 and prediction = 0) or day = 2`. */
  def weakened(conditions: Seq[Expression]): Seq[Expression] =
    conditions.collect { case either: Or if either.deterministic => withoutScores(either) }

  private def withoutScores(condition: Expression): Expression = condition match {
    case _ if !Scores.within(condition) => condition
    case _: And | _: Or => condition.mapChildren(withoutScores)
    case _ => Undecided(condition.references.toSeq)
  }
}

/** A condition that holds until scores are known. Like them, it means nothing to a scan. */
private[firesteel] final case class Undecided(children: Seq[Expression]) extends Predicate {
  override def nullable: Boolean = false
  override def eval(row: InternalRow): Any = true

  override protected def doGenCode(context: CodegenContext, result: ExprCode): ExprCode =
    ExprCode(FalseLiteral, TrueLiteral)

  override protected def withNewChildrenInternal(columns: IndexedSeq[Expression]): Undecided =
    copy(children = columns)
}

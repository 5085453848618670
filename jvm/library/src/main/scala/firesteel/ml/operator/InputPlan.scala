package firesteel.ml.operator

import org.apache.spark.sql.catalyst.expressions.PythonUDF
import org.apache.spark.sql.catalyst.plans.logical._

/**
 * Facts about the plan that `transform` was called on, which the optimised plan no longer shows.
 * The optimiser rules of [[InsertScoringOperator]] use them to avoid scoring rows that this plan
 * drops. They affect only where scoring runs, and never the query's result.
 *
 * @param endsInLimit whether its last operator is a limit
 * @param tables the number of its leaves. A join of no more than that many is taken to be part of
 *   it
 * @param runsPython whether it has a Python UDF
 */
private[firesteel] final case class InputPlan(
    endsInLimit: Boolean,
    tables: Int,
    runsPython: Boolean)

private[firesteel] object InputPlan {
  def of(source: LogicalPlan): InputPlan = {
    val runsPython = source.exists(_.expressions.exists(_.exists(_.isInstanceOf[PythonUDF])))
    InputPlan(endsInLimit(source), tables(source), runsPython)
  }

  def tables(plan: LogicalPlan): Int =
    plan.collectWithSubqueries { case leaf: LeafNode => leaf }.length

  private def endsInLimit(plan: LogicalPlan): Boolean = plan match {
    case _: GlobalLimit => true
    case _: Project | _: SubqueryAlias | _: View => endsInLimit(plan.children.head)
    case _ => false
  }
}

package firesteel.ml.operator

import org.apache.spark.sql.catalyst.expressions.PythonUDF
import org.apache.spark.sql.catalyst.plans.logical._

/**
 * What came before a `transform`. An optimised plan no longer shows it, and scoring should not see
 * rows that those steps drop. It steers where scoring goes, and never which rows result.
 *
 * @param tables the leaves of its input's plan; a join of no more than these is part of that input
 */
private[firesteel] final case class Lineage(endsInLimit: Boolean, tables: Int, runsPython: Boolean)

private[firesteel] object Lineage {
  def of(source: LogicalPlan): Lineage = {
    val runsPython = source.exists(_.expressions.exists(_.exists(_.isInstanceOf[PythonUDF])))
    Lineage(endsInLimit(source), tables(source), runsPython)
  }

  def tables(plan: LogicalPlan): Int =
    plan.collectWithSubqueries { case leaf: LeafNode => leaf }.length

  private def endsInLimit(plan: LogicalPlan): Boolean = plan match {
    case _: GlobalLimit => true
    case _: Project | _: SubqueryAlias | _: View => endsInLimit(plan.children.head)
    case _ => false
  }
}

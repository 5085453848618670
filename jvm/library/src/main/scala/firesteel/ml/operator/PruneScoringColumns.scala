package firesteel.ml.operator

import org.apache.spark.sql.catalyst.expressions.{Attribute, AttributeSet}
import org.apache.spark.sql.catalyst.plans.logical.{Filter, LogicalPlan, Project}

/**
 * Gives each [[Scored]] only the columns that are read, since a scan learns what to read from the
 * projection right above it. One whose result is not read goes.
 */
private[firesteel] object PruneScoringColumns {
  def apply(plan: LogicalPlan): LogicalPlan =
    if (leadsToScoring(plan)) only(plan.output, narrowed(plan, plan.outputSet))
    else plan.mapChildren(apply)

  def only(columns: Seq[Attribute], plan: LogicalPlan): LogicalPlan =
    if (plan.output == columns) plan else Project(columns, plan)

  private def leadsToScoring(plan: LogicalPlan): Boolean = plan match {
    case _: Scored => true
    case _: Project | _: Filter => leadsToScoring(plan.children.head)
    case _ => false
  }

  /** Its output may hold more than `read`. */
  private def narrowed(plan: LogicalPlan, read: AttributeSet): LogicalPlan = plan match {
    case Project(columns, child) if leadsToScoring(child) =>
      val kept = columns.filter(column => read.contains(column.toAttribute))
      val below = narrowed(child, AttributeSet(kept))
      if (kept.forall(_.isInstanceOf[Attribute])) below else Project(kept, below)
    case Filter(condition, child) if leadsToScoring(child) =>
      Filter(condition, narrowed(child, read ++ condition.references))
    case scored: Scored if read.contains(scored.result) =>
      val passing = read ++ scored.scores.references
      val below = narrowed(scored.child, passing)
      scored.copy(child = only(below.output.filter(passing.contains), below))
    case scored: Scored => narrowed(scored.child, read)
    case _ => apply(plan)
  }
}

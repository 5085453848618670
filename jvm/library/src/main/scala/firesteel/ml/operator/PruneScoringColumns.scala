package firesteel.ml.operator

import org.apache.spark.sql.catalyst.expressions.{Attribute, AttributeSet}
import org.apache.spark.sql.catalyst.plans.logical.{Filter, LogicalPlan, Project}

/**
 * Column pruning for [[ScoringNode]]. It gives each one only the columns that are read above it,
 * because a scan learns what to read from the projection right above the scan. A node whose scores
 * nothing reads is removed.
 */
private[firesteel] object PruneScoringColumns {
  def apply(plan: LogicalPlan): LogicalPlan =
    if (leadsToScoring(plan)) only(plan.output, pruned(plan, plan.outputSet))
    else plan.mapChildren(apply)

  /** Projects a plan to exactly these columns, if it has any others. */
  def only(columns: Seq[Attribute], plan: LogicalPlan): LogicalPlan =
    if (plan.output == columns) plan else Project(columns, plan)

  private def leadsToScoring(plan: LogicalPlan): Boolean = plan match {
    case _: ScoringNode => true
    case _: Project | _: Filter => leadsToScoring(plan.children.head)
    case _ => false
  }

  /** Prunes below `plan`, given the columns that are read above it. Others may remain in the result. */
  private def pruned(plan: LogicalPlan, read: AttributeSet): LogicalPlan = plan match {
    case Project(columns, child) if leadsToScoring(child) =>
      val kept = columns.filter(column => read.contains(column.toAttribute))
      val below = pruned(child, AttributeSet(kept))
      if (kept.forall(_.isInstanceOf[Attribute])) below else Project(kept, below)
    case Filter(condition, child) if leadsToScoring(child) =>
      Filter(condition, pruned(child, read ++ condition.references))
    case scored: ScoringNode if read.contains(scored.result) =>
      val needed = read ++ scored.scores.references
      val below = pruned(scored.child, needed)
      scored.copy(child = only(below.output.filter(needed.contains), below))
    case scored: ScoringNode => pruned(scored.child, read)
    case _ => apply(plan)
  }
}

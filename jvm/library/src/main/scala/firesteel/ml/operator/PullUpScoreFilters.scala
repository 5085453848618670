package firesteel.ml.operator

import org.apache.spark.sql.catalyst.expressions.{And, AttributeSet, Expression}
import org.apache.spark.sql.catalyst.plans.logical._
import org.apache.spark.sql.catalyst.plans.{InnerLike, LeftExistence, LeftOuter, RightOuter}

/**
 * Spark pushes a filter on an output below the joins and Python filters that came before
 * `transform`. This brings it back above them, so that it does not score the rows that they drop.
 */
private[firesteel] object PullUpScoreFilters {
  def apply(plan: LogicalPlan): LogicalPlan = plan.transformUp {
    case join: Join => aboveJoin(join)
    case filter @ Filter(condition, _: BaseEvalPython) if condition.deterministic =>
      above(filter, Seq(0), _.lineage.runsPython)
  }

  /** The sides whose rows a join never pads with nulls. */
  def wholeSides(join: Join): Seq[Int] = join.joinType match {
    case _: InnerLike => Seq(0, 1)
    case LeftOuter | LeftExistence(_) => Seq(0)
    case RightOuter => Seq(1)
    case _ => Nil
  }

  /** Scores that read both sides can have no operator below the join either. */
  private def aboveJoin(join: Join): LogicalPlan = {
    lazy val tables = Lineage.tables(join)
    def follows(scores: Scores): Boolean = tables <= scores.lineage.tables
    def leaves(scores: Scores): Boolean =
      join.joinType.isInstanceOf[InnerLike] &&
        (follows(scores) || !join.children.exists(own => scores.references.subsetOf(own.outputSet)))

    val (late, early) = join.condition.toSeq.flatMap(Conditions.parts).partition(holds(leaves))
    val plain = if (late.isEmpty) join else join.copy(condition = early.reduceOption(And))
    Conditions.filtered(late, above(plain, wholeSides(join), follows))
  }

  private def above(node: LogicalPlan, sides: Seq[Int], rises: Scores => Boolean): LogicalPlan = {
    val parts = node.children.indices.map { side =>
      val child = node.children(side)
      if (sides.contains(side)) taken(child, rises) else Taken(child, Nil)
    }
    val conditions = parts.flatMap(_.conditions)
    if (conditions.isEmpty) node
    else {
      val raised = Conditions.filtered(conditions, node.withNewChildren(parts.map(_.rest)))
      PruneScoringColumns.only(node.output, raised)
    }
  }

  /** `rest` gives the columns that `conditions` read. */
  private final case class Taken(rest: LogicalPlan, conditions: Seq[Expression])

  private def taken(plan: LogicalPlan, rises: Scores => Boolean): Taken = plan match {
    case _ if !commutes(plan) => Taken(plan, Nil)
    case Filter(condition, child) =>
      val below = taken(child, rises)
      val (late, early) = Conditions.parts(condition).partition(holds(rises))
      val rest = Conditions.filtered(early ++ Conditions.weakened(late), below.rest)
      Taken(rest, below.conditions ++ late)
    case Project(columns, child) =>
      val below = taken(child, rises)
      val read = AttributeSet(below.conditions) -- plan.outputSet
      below.copy(rest = Project(columns ++ below.rest.output.filter(read.contains), below.rest))
    case _ =>
      val below = taken(plan.children.head, rises)
      below.copy(rest = plan.withNewChildren(Seq(below.rest)))
  }

  /** Whether a filter leaves the same rows before and after this node. */
  private def commutes(plan: LogicalPlan): Boolean = plan match {
    case _: Project | _: Filter | _: Sort | _: RepartitionOperation | _: RebalancePartitions |
        _: BaseEvalPython =>
      plan.expressions.forall(_.deterministic)
    case _ => false
  }

  private def holds(wanted: Scores => Boolean)(condition: Expression): Boolean =
    condition.exists {
      case scores: Scores => wanted(scores)
      case _ => false
    }
}

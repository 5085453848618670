package firesteel.ml.operator

import org.apache.spark.sql.catalyst.expressions.{And, AttributeSet, Expression}
import org.apache.spark.sql.catalyst.plans.logical._
import org.apache.spark.sql.catalyst.plans.{InnerLike, LeftExistence, LeftOuter, RightOuter}

/**
 * Spark pushes a filter on a model's output below the joins and Python filters that came before
 * `transform`. This rule pulls it back above them, so that the rows which they drop are not scored.
 */
private[firesteel] object PullUpScoreFilters {
  def apply(plan: LogicalPlan): LogicalPlan = plan.transformUp {
    case join: Join => aboveJoin(join)
    case filter @ Filter(condition, _: BaseEvalPython) if condition.deterministic =>
      pullAbove(filter, Seq(0), _.inputPlan.runsPython)
  }

  /** The sides whose rows a join never pads with nulls. */
  def preservedSides(join: Join): Seq[Int] = join.joinType match {
    case _: InnerLike => Seq(0, 1)
    case LeftOuter | LeftExistence(_) => Seq(0)
    case RightOuter => Seq(1)
    case _ => Nil
  }

  /**
   * Also takes conditions on scores out of an inner join. Scores that read both sides must come out
   * in any case, since neither side alone can compute them.
   */
  private def aboveJoin(join: Join): LogicalPlan = {
    lazy val tables = InputPlan.tables(join)
    def cameAfterJoin(scores: Scores): Boolean = tables <= scores.inputPlan.tables
    def mustLeaveJoin(scores: Scores): Boolean =
      join.joinType.isInstanceOf[InnerLike] &&
        (cameAfterJoin(scores) || !join.children.exists(side =>
          scores.references.subsetOf(side.outputSet)))

    val (pulled, staying) =
      join.condition.toSeq.flatMap(Conditions.parts).partition(hasScores(mustLeaveJoin))
    val plain = if (pulled.isEmpty) join else join.copy(condition = staying.reduceOption(And))
    Conditions.filtered(pulled, pullAbove(plain, preservedSides(join), cameAfterJoin))
  }

  /** Moves the chosen conditions from these children of `node` to a filter above it. */
  private def pullAbove(
      node: LogicalPlan,
      sides: Seq[Int],
      shouldPull: Scores => Boolean): LogicalPlan = {
    val parts = node.children.indices.map { side =>
      val child = node.children(side)
      if (sides.contains(side)) pullFrom(child, shouldPull) else Pulled(child, Nil)
    }
    val conditions = parts.flatMap(_.conditions)
    if (conditions.isEmpty) node
    else {
      val raised = Conditions.filtered(conditions, node.withNewChildren(parts.map(_.rest)))
      PruneScoringColumns.only(node.output, raised)
    }
  }

  /**
   * Conditions that were taken out of a plan, and the `rest` of it, which has the columns they
   * read.
   */
  private final case class Pulled(rest: LogicalPlan, conditions: Seq[Expression])

  private def pullFrom(plan: LogicalPlan, shouldPull: Scores => Boolean): Pulled = plan match {
    case _ if !commutes(plan) => Pulled(plan, Nil)
    case Filter(condition, child) =>
      val below = pullFrom(child, shouldPull)
      val (pulled, staying) = Conditions.parts(condition).partition(hasScores(shouldPull))
      val rest = Conditions.filtered(staying ++ Conditions.weakened(pulled), below.rest)
      Pulled(rest, below.conditions ++ pulled)
    case Project(columns, child) =>
      val below = pullFrom(child, shouldPull)
      val read = AttributeSet(below.conditions) -- plan.outputSet
      below.copy(rest = Project(columns ++ below.rest.output.filter(read.contains), below.rest))
    case _ =>
      val below = pullFrom(plan.children.head, shouldPull)
      below.copy(rest = plan.withNewChildren(Seq(below.rest)))
  }

  /** Whether a filter leaves the same rows before and after this node. */
  private def commutes(plan: LogicalPlan): Boolean = plan match {
    case _: Project | _: Filter | _: Sort | _: RepartitionOperation | _: RebalancePartitions |
        _: BaseEvalPython =>
      plan.expressions.forall(_.deterministic)
    case _ => false
  }

  private def hasScores(wanted: Scores => Boolean)(condition: Expression): Boolean =
    condition.exists {
      case scores: Scores => wanted(scores)
      case _ => false
    }
}

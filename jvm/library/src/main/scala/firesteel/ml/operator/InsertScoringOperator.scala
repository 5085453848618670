package firesteel.ml.operator

import org.apache.spark.sql.SparkSession
import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.catalyst.plans.logical._
import org.apache.spark.sql.catalyst.rules.Rule
import org.apache.spark.sql.catalyst.trees.TreePattern
import org.apache.spark.sql.execution.datasources.WriteFiles

/**
 * The optimiser rule that makes scoring run in blocks. After Spark's own rules, it moves each
 * [[Scores]] expression into a [[ScoringNode]] below the node that reads it, much as Spark extracts
 * Python UDFs.
 */
private[firesteel] object InsertScoringOperator extends Rule[LogicalPlan] {

  /** Adds this rule and its strategy to a session. Clones of it, such as a stream's, inherit them. */
  def installIn(session: SparkSession): Unit = {
    val methods = session.experimental
    methods.synchronized {
      if (!methods.extraStrategies.contains(ScoringStrategy)) {
        methods.extraStrategies = ScoringStrategy +: methods.extraStrategies
      }
      if (!methods.extraOptimizations.contains(this)) methods.extraOptimizations :+= this
    }
  }

  def attributeFor(scores: Scores): Attribute =
    AttributeReference("_firesteel_scores", scores.dataType, scores.nullable)()

  override def apply(plan: LogicalPlan): LogicalPlan = plan match {
    // A subquery may still be rewritten as a join. If not, its outer query brings it here again.
    case _: Subquery => plan
    case _ if plan.containsPattern(TreePattern.SCALA_UDF) && hasStrategy => insertOperators(plan)
    case _ => plan
  }

  /**
   * A program may have replaced the session's extra strategies, and then no operator can be
   * planned.
   */
  private def hasStrategy: Boolean =
    SparkSession.active.experimental.extraStrategies.contains(ScoringStrategy)

  private def insertOperators(plan: LogicalPlan): LogicalPlan = {
    val outer = plan.transformAllExpressions { case inner: SubqueryExpression =>
      inner.withNewPlan(insertOperators(inner.plan))
    }
    if (!outer.exists(node => !node.isInstanceOf[ScoringNode] && Scores.of(node).nonEmpty)) outer
    else {
      val placed = ExtractScores(PullUpScoreFilters(outer)).transformUp {
        case barrier @ ScoringBarrier(scores) =>
          PruneScoringColumns.only(
            barrier.output,
            ScoringNode(scores, barrier.output.last, barrier.child))
        case node @ (_: Project | _: Filter | _: Join | _: Aggregate | _: BaseEvalPython) =>
          PruneScoringColumns.only(node.output, extractFrom(node))
      }
      markFullyRead(PruneScoringColumns(placed))
    }
  }

  /** Marks the nodes whose projection is the query's result, so that all of its columns are read. */
  private def markFullyRead(plan: LogicalPlan): LogicalPlan = plan match {
    case Project(columns, scored: ScoringNode) => Project(columns, scored.copy(isFullyRead = true))
    case _: Command | _: WriteFiles | _: Sort | _: RepartitionOperation | _: Union =>
      plan.mapChildren(markFullyRead)
    case _ => plan
  }

  /**
   * Replaces a node's scores by columns of its child. It starts with the innermost, because one
   * model may read another's output.
   */
  private def extractFrom(node: LogicalPlan): LogicalPlan = {
    val ready = Scores.of(node).filterNot(_.children.exists(Scores.within))
    ready.find(sideOf(node, _) >= 0).fold(node) { scores =>
      val reader = node match {
        case filter: Filter => Conditions.divided(filter)
        case _ => node
      }
      val side = sideOf(reader, scores)
      val child = reader.children(side)
      val scoredPlan = reuseExisting(child, scores).getOrElse {
        val result = attributeFor(scores)
        ScoredPlan(ScoringNode(scores, result, child), result)
      }
      extractFrom(scoredPlan.placedUnder(reader, side).plan.transformExpressionsDown {
        case same: Scores if same == scores || same.semanticEquals(scores) => scoredPlan.result
      })
    }
  }

  /** The index of the child that has all the inputs of `scores`, or -1. */
  private def sideOf(node: LogicalPlan, scores: Expression): Int =
    node.children.indexWhere(child => scores.references.subsetOf(child.outputSet))

  /** A plan that has some scores among its output, as the column `result`. */
  private final case class ScoredPlan(plan: LogicalPlan, result: Attribute) {
    def placedUnder(parent: LogicalPlan, side: Int): ScoredPlan =
      copy(plan = parent.withNewChildren(parent.children.updated(side, plan)))
  }

  /**
   * Looks below `plan` for a node that computes the same scores, and passes its result up. Spark
   * copies the expression when it pushes a filter on an output down, and this avoids scoring twice.
   */
  private def reuseExisting(plan: LogicalPlan, scores: Expression): Option[ScoredPlan] = {
    def through(side: Int): Option[ScoredPlan] =
      reuseExisting(plan.children(side), scores).map(_.placedUnder(plan, side))
    plan match {
      case existing: ScoringNode if existing.scores.semanticEquals(scores) =>
        Some(ScoredPlan(existing, existing.result))
      case Project(columns, child) =>
        val aliases = columns.collect { case alias: Alias => alias.exprId -> alias.child }.toMap
        val below = scores.transformUp { case name: Attribute =>
          aliases.getOrElse(name.exprId, name)
        }
        reuseExisting(child, below).map { scoredPlan =>
          val all =
            if (plan.outputSet.contains(scoredPlan.result)) columns
            else columns :+ scoredPlan.result
          scoredPlan.copy(plan = Project(all, scoredPlan.plan))
        }
      case join: Join =>
        val side = sideOf(join, scores)
        if (PullUpScoreFilters.preservedSides(join).contains(side)) through(side) else None
      case _: ScoringNode | _: Filter | _: Sort | _: RepartitionOperation | _: Window |
          _: RebalancePartitions | _: BaseEvalPython | _: LocalLimit | _: GlobalLimit |
          _: EventTimeWatermark =>
        through(0)
      case _ => None
    }
  }
}

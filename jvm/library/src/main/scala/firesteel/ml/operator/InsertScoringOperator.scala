package firesteel.ml.operator

import org.apache.spark.sql.SparkSession
import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.catalyst.plans.logical._
import org.apache.spark.sql.catalyst.rules.Rule
import org.apache.spark.sql.catalyst.trees.TreePattern
import org.apache.spark.sql.execution.datasources.WriteFiles

/** Once Spark has optimised a plan, moves each [[Scores]] into a [[Scored]] below its reader. */
private[firesteel] object Batching extends Rule[LogicalPlan] {

  /** A session's clones, such as those of its streams, inherit these. */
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
    // It may yet become a join. If not, it is met again within its query.
    case _: Subquery => plan
    case _ if plan.containsPattern(TreePattern.SCALA_UDF) && hasStrategy => batched(plan)
    case _ => plan
  }

  /** A program may have replaced the session's strategies with its own. */
  private def hasStrategy: Boolean =
    SparkSession.active.experimental.extraStrategies.contains(ScoringStrategy)

  private def batched(plan: LogicalPlan): LogicalPlan = {
    val outer = plan.transformAllExpressions { case inner: SubqueryExpression =>
      inner.withNewPlan(batched(inner.plan))
    }
    if (!outer.exists(node => !node.isInstanceOf[Scored] && Scores.of(node).nonEmpty)) outer
    else {
      val placed = ExtractScores(PullUpScoreFilters(outer)).transformUp {
        case fence @ Fence(scores) =>
          PruneScoringColumns.only(fence.output, Scored(scores, fence.output.last, fence.child))
        case node @ (_: Project | _: Filter | _: Join | _: Aggregate | _: BaseEvalPython) =>
          PruneScoringColumns.only(node.output, extracted(node))
      }
      whollyRead(PruneScoringColumns(placed))
    }
  }

  private def whollyRead(plan: LogicalPlan): LogicalPlan = plan match {
    case Project(columns, scored: Scored) => Project(columns, scored.copy(isWhollyRead = true))
    case _: Command | _: WriteFiles | _: Sort | _: RepartitionOperation | _: Union =>
      plan.mapChildren(whollyRead)
    case _ => plan
  }

  /** The innermost first, since one model may read another's output. */
  private def extracted(node: LogicalPlan): LogicalPlan = {
    val ready = Scores.of(node).filterNot(_.children.exists(Scores.within))
    ready.find(sideOf(node, _) >= 0).fold(node) { scores =>
      val reader = node match {
        case filter: Filter => Conditions.divided(filter)
        case _ => node
      }
      val side = sideOf(reader, scores)
      val child = reader.children(side)
      val supply = earlier(child, scores).getOrElse {
        val result = attributeFor(scores)
        Supply(Scored(scores, result, child), result)
      }
      extracted(supply.under(reader, side).plan.transformExpressionsDown {
        case same: Scores if same == scores || same.semanticEquals(scores) => supply.result
      })
    }
  }

  private def sideOf(node: LogicalPlan, scores: Expression): Int =
    node.children.indexWhere(child => scores.references.subsetOf(child.outputSet))

  /** A plan whose output holds some scores, as `result`. */
  private final case class Supply(plan: LogicalPlan, result: Attribute) {
    def under(parent: LogicalPlan, side: Int): Supply =
      copy(plan = parent.withNewChildren(parent.children.updated(side, plan)))
  }

  /** A filter on an output takes a copy of the scores down with it. One run then serves both. */
  private def earlier(plan: LogicalPlan, scores: Expression): Option[Supply] = {
    def through(side: Int): Option[Supply] =
      earlier(plan.children(side), scores).map(_.under(plan, side))
    plan match {
      case done: Scored if done.scores.semanticEquals(scores) => Some(Supply(done, done.result))
      case Project(columns, child) =>
        val aliases = columns.collect { case alias: Alias => alias.exprId -> alias.child }.toMap
        val below = scores.transformUp { case name: Attribute =>
          aliases.getOrElse(name.exprId, name)
        }
        earlier(child, below).map { supply =>
          val all =
            if (plan.outputSet.contains(supply.result)) columns else columns :+ supply.result
          supply.copy(plan = Project(all, supply.plan))
        }
      case join: Join =>
        val side = sideOf(join, scores)
        if (PullUpScoreFilters.wholeSides(join).contains(side)) through(side) else None
      case _: Scored | _: Filter | _: Sort | _: RepartitionOperation | _: Window |
          _: RebalancePartitions | _: BaseEvalPython | _: LocalLimit | _: GlobalLimit |
          _: EventTimeWatermark =>
        through(0)
      case _ => None
    }
  }
}

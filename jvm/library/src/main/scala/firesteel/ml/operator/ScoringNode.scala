package firesteel.ml.operator

import org.apache.spark.sql.FiresteelFrames
import org.apache.spark.sql.catalyst.expressions.{Alias, Attribute, AttributeSet}
import org.apache.spark.sql.catalyst.plans.logical.{LogicalPlan, Project, UnaryNode}
import org.apache.spark.sql.execution.adaptive.LogicalQueryStage
import org.apache.spark.sql.execution.columnar.InMemoryRelation
import org.apache.spark.sql.execution.{ProjectExec, SparkPlan, SparkStrategy, WholeStageCodegenExec}
import org.apache.spark.sql.internal.SQLConf

/**
 * The child's rows, each followed by its `scores` as `result`.
 *
 * @param isWhollyRead whether the query needs every value of the projection above it
 */
private[firesteel] final case class Scored(
    scores: Scores,
    result: Attribute,
    child: LogicalPlan,
    isWhollyRead: Boolean = false)
    extends UnaryNode {
  override def output: Seq[Attribute] = child.output :+ result
  override def producedAttributes: AttributeSet = AttributeSet(result)
  override def nodeName: String = "FiresteelScoring"

  /** Whether a row would wait for its block for as long as the source has no more. */
  def isOpenEnded: Boolean = child.exists(FiresteelFrames.isOpenEnded)

  override protected def withNewChildInternal(other: LogicalPlan): Scored = copy(child = other)
}

private[firesteel] object ScoringStrategy extends SparkStrategy {
  override def apply(plan: LogicalPlan): Seq[SparkPlan] = plan match {
    case scored @ Scored(scores, result, child, _) if scored.isOpenEnded =>
      val scorer = new TaskScorer(scores.job, scores.children.length)
      val added = Alias(ImmediateScores(scorer, scores.children), result.name)(result.exprId)
      Seq(ProjectExec(child.output :+ added, planLater(child)))
    case Project(columns, scored @ Scored(scores, result, child, _))
        if !scored.isOpenEnded && columns.startsWith(child.output) && sparesACopy(scored, plan) =>
      Seq(ScoringExec(scores, result, Some(columns.drop(child.output.length)), planLater(child)))
    case Scored(scores, result, child, _) =>
      Seq(ScoringExec(scores, result, None, planLater(child)))
    case _ => Nil
  }

  /**
   * Whether the operator had better make the projection's columns too. Spark's fused code leaves
   * out the values that nothing reads, but copies each row, and there is none for very wide rows.
   */
  private def sparesACopy(scored: Scored, projection: LogicalPlan): Boolean =
    (scored.isWhollyRead && !mayGiveBatches(scored.child)) ||
      WholeStageCodegenExec.isTooManyFields(SQLConf.get, projection.schema)

  /** Only a scan does. Either answer gives the same rows. */
  private def mayGiveBatches(plan: LogicalPlan): Boolean = plan match {
    case Project(_, child) => mayGiveBatches(child)
    case cached: InMemoryRelation =>
      cached.cacheBuilder.serializer.supportsColumnarOutput(cached.schema)
    case stage: LogicalQueryStage => stage.physicalPlan.supportsColumnar
    case _ => plan.children.isEmpty
  }
}

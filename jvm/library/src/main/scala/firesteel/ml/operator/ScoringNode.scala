package firesteel.ml.operator

import org.apache.spark.sql.catalyst.expressions.{Alias, Attribute, AttributeSet}
import org.apache.spark.sql.catalyst.plans.logical.{LogicalPlan, Project, UnaryNode}
import org.apache.spark.sql.execution.adaptive.LogicalQueryStage
import org.apache.spark.sql.execution.columnar.InMemoryRelation
import org.apache.spark.sql.execution.{ProjectExec, SparkPlan, SparkStrategy, WholeStageCodegenExec}
import org.apache.spark.sql.internal.SQLConf
import org.apache.spark.sql.{FiresteelFrames, SparkSession}

import firesteel.task.ScoringCores

/**
 * The logical operator that runs a network on blocks of many rows. [[InsertScoringOperator]] puts
 * it into the plan. It gives the child's rows, each followed by its `scores` as the column
 * `result`.
 *
 * @param isFullyRead whether the query reads every column of the projection above it
 */
private[firesteel] final case class ScoringNode(
    scores: Scores,
    result: Attribute,
    child: LogicalPlan,
    isFullyRead: Boolean = false)
    extends UnaryNode {
  override def output: Seq[Attribute] = child.output :+ result
  override def producedAttributes: AttributeSet = AttributeSet(result)
  override def nodeName: String = "FiresteelScoring"

  /** Whether this is a real-time or continuous stream, where a block might never fill. */
  def isOpenEnded: Boolean = child.exists(FiresteelFrames.isOpenEnded)

  override protected def withNewChildInternal(other: LogicalPlan): ScoringNode = copy(child = other)
}

/** Plans a [[ScoringNode]] as a [[ScoringExec]], or as [[ImmediateScores]] if rows cannot wait. */
private[firesteel] object ScoringStrategy extends SparkStrategy {
  override def apply(plan: LogicalPlan): Seq[SparkPlan] = plan match {
    case scored @ ScoringNode(scores, result, child, _) if scored.isOpenEnded =>
      val executorCores = ScoringCores.ofExecutors(SparkSession.active.sparkContext)
      val scorer = new TaskScorer(scores.job, scores.children.length, executorCores)
      val added = Alias(ImmediateScores(scorer, scores.children), result.name)(result.exprId)
      Seq(ProjectExec(child.output :+ added, planLater(child)))
    case Project(columns, scored @ ScoringNode(scores, result, child, _))
        if !scored.isOpenEnded && columns.startsWith(child.output) && absorbsProjection(
          scored,
          plan) =>
      Seq(ScoringExec(scores, result, Some(columns.drop(child.output.length)), planInput(scored)))
    case scored: ScoringNode =>
      Seq(ScoringExec(scored.scores, scored.result, None, planInput(scored)))
    case _ => Nil
  }

  private def planInput(scored: ScoringNode): SparkPlan =
    planLater(ParquetBatches.sizedFor(scored.scores, scored.child))

  /**
   * Whether the operator should compute the projection's columns too. Spark's whole-stage code
   * skips the values that nothing reads, but it copies each row again, and very wide rows get no
   * such code.
   */
  private def absorbsProjection(scored: ScoringNode, projection: LogicalPlan): Boolean =
    (scored.isFullyRead && !mayGiveBatches(scored.child)) ||
      WholeStageCodegenExec.isTooManyFields(SQLConf.get, projection.schema)

  /** Guesses whether the child will give columnar batches. A wrong guess costs only speed. */
  private def mayGiveBatches(plan: LogicalPlan): Boolean = plan match {
    case Project(_, child) => mayGiveBatches(child)
    case cached: InMemoryRelation =>
      cached.cacheBuilder.serializer.supportsColumnarOutput(cached.schema)
    case stage: LogicalQueryStage => stage.physicalPlan.supportsColumnar
    case _ => plan.children.isEmpty
  }
}

package firesteel.ml.operator

import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.catalyst.plans.logical._
import org.apache.spark.sql.types.BooleanType
import org.apache.spark.sql.{Column, DataFrame, Dataset, FiresteelFrames}

import firesteel.ml.scoring.{OutputColumn, ScoringJob}

/**
 * Builds the logical plan of `transform`, for batches and streams alike. It is a projection that
 * keeps the input's columns, and adds an [[OutputValue]] of one [[Scores]] expression for each
 * output.
 */
private[firesteel] object AppendedColumns {
  def apply(
      dataset: Dataset[_],
      inputs: Seq[Column],
      job: ScoringJob,
      added: Seq[OutputColumn]): DataFrame = {
    InsertScoringOperator.installIn(dataset.queryExecution.sparkSession)
    val selected = dataset.select(inputs.map(_.as("input")): _*).queryExecution.analyzed
    val source = selected.children.head
    val scores = Scores(job, selected.expressions.map(_.children.head), InputPlan.of(source))

    def appended(rowScores: Expression, child: LogicalPlan): LogicalPlan = {
      val columns = added.map { column =>
        val value = OutputValue(rowScores, new OutputDecoder(column, job))
        Alias(value, column.field.name)(explicitMetadata = Some(column.field.metadata))
      }
      val valid = if (job.skipped.isEmpty) child else Filter(IsNotNull(rowScores), child)
      Project(source.output ++ columns, valid)
    }

    val plan =
      if (needsBarrier(source, scores)) {
        val barrier = ScoringBarrier(
          scores,
          if (keepsState(source)) ScoringBarrier.keepingAll(source) else source)
        appended(barrier.output.last, barrier)
      } else appended(scores, source)
    FiresteelFrames.of(dataset, plan)
  }

  /**
   * Whether the optimiser must be kept from moving or evaluating the scores. It would push the
   * filter that skips invalid rows below joins and watermarks, and it would score local rows one by
   * one on the driver. A stream without state gets no barrier, because a continuous query allows
   * none.
   */
  private def needsBarrier(source: LogicalPlan, scores: Scores): Boolean =
    if (source.isStreaming) keepsState(source)
    else scores.job.skipped.nonEmpty || readsLocalRows(source, scores)

  private def readsLocalRows(source: LogicalPlan, scores: Scores): Boolean = {
    val (local, others) = source.collectLeaves().partition(_.isInstanceOf[LocalRelation])
    val holdsInput = local.exists(_.output.exists(scores.references.contains))
    local.nonEmpty && (others.isEmpty || holdsInput || source.exists(_.isInstanceOf[Union]))
  }

  /** Whether a streaming plan has a watermark, or an operator that keeps state between batches. */
  private def keepsState(source: LogicalPlan): Boolean = source.exists {
    case node @ (_: Aggregate | _: Join | _: Deduplicate | _: Distinct | _: EventTimeWatermark) =>
      node.isStreaming
    case _ => false
  }
}

/**
 * Wraps scores as `explode(array(scores))`. The optimiser neither moves a generator nor evaluates
 * it on the driver, but it still pushes filters on other columns below it.
 */
private[firesteel] object ScoringBarrier {
  def apply(scores: Scores, child: LogicalPlan): Generate =
    generate(scores, InsertScoringOperator.attributeFor(scores), child)

  /**
   * Stops column pruning below this point. The state in a stream's checkpoint must keep its layout,
   * whichever columns are read after `transform`.
   */
  def keepingAll(stream: LogicalPlan): Generate = {
    val unread = AttributeReference("_firesteel_kept", BooleanType, nullable = false)()
    generate(OpaqueTrue(stream.output), unread, stream)
  }

  def unapply(node: Generate): Option[Scores] =
    node.generator.children.flatMap(_.children).collectFirst {
      case scores: Scores if node.generator.children.head.isInstanceOf[CreateArray] => scores
    }

  private def generate(value: Expression, name: Attribute, child: LogicalPlan): Generate =
    Generate(Explode(CreateArray(Seq(value))), Nil, outer = false, None, Seq(name), child)
}

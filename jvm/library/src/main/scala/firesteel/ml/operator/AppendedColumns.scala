package firesteel.ml.operator

import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.catalyst.plans.logical._
import org.apache.spark.sql.types.BooleanType
import org.apache.spark.sql.{Column, DataFrame, Dataset, FiresteelFrames}

import firesteel.ml.scoring.{OutputColumn, ScoringJob}

/** The plan of `transform`: a projection that adds columns, for batches and streams alike. */
private[firesteel] object AppendedColumns {
  def apply(
      dataset: Dataset[_],
      inputs: Seq[Column],
      job: ScoringJob,
      added: Seq[OutputColumn]): DataFrame = {
    Batching.installIn(dataset.queryExecution.sparkSession)
    val selected = dataset.select(inputs.map(_.as("input")): _*).queryExecution.analyzed
    val source = selected.children.head
    val scores = Scores(job, selected.expressions.map(_.children.head), Lineage.of(source))

    def appended(own: Expression, child: LogicalPlan): LogicalPlan = {
      val columns = added.map { column =>
        val value = OutputValue(own, new OutputDecoder(column, job))
        Alias(value, column.field.name)(explicitMetadata = Some(column.field.metadata))
      }
      val valid = if (job.skipped.isEmpty) child else Filter(IsNotNull(own), child)
      Project(source.output ++ columns, valid)
    }

    val plan =
      if (needsFence(source, scores)) {
        val fence = Fence(scores, if (keepsState(source)) Fence.keepingAll(source) else source)
        appended(fence.output.last, fence)
      } else appended(scores, source)
    FiresteelFrames.of(dataset, plan)
  }

  /**
   * Spark would move the filter that skips rows below joins and watermarks, and would score local
   * rows one by one on the driver. A stream without state may be continuous, and takes no fence.
   */
  private def needsFence(source: LogicalPlan, scores: Scores): Boolean =
    if (source.isStreaming) keepsState(source)
    else scores.job.skipped.nonEmpty || readsLocalRows(source, scores)

  private def readsLocalRows(source: LogicalPlan, scores: Scores): Boolean = {
    val (local, others) = source.collectLeaves().partition(_.isInstanceOf[LocalRelation])
    val holdsInput = local.exists(_.output.exists(scores.references.contains))
    local.nonEmpty && (others.isEmpty || holdsInput || source.exists(_.isInstanceOf[Union]))
  }

  private def keepsState(source: LogicalPlan): Boolean = source.exists {
    case node @ (_: Aggregate | _: Join | _: Deduplicate | _: Distinct | _: EventTimeWatermark) =>
      node.isStreaming
    case _ => false
  }
}

/** Scores as a generator of one row, which the optimiser leaves in place. Filters pass it. */
private[firesteel] object Fence {
  def apply(scores: Scores, child: LogicalPlan): Generate =
    generating(scores, Batching.attributeFor(scores), child)

  /** The state in a stream's checkpoint must keep its layout, whichever columns are read later. */
  def keepingAll(stream: LogicalPlan): Generate = {
    val unread = AttributeReference("_firesteel_kept", BooleanType, nullable = false)()
    generating(Undecided(stream.output), unread, stream)
  }

  def unapply(node: Generate): Option[Scores] =
    node.generator.children.flatMap(_.children).collectFirst {
      case scores: Scores if node.generator.children.head.isInstanceOf[CreateArray] => scores
    }

  private def generating(value: Expression, name: Attribute, child: LogicalPlan): Generate =
    Generate(Explode(CreateArray(Seq(value))), Nil, outer = false, None, Seq(name), child)
}

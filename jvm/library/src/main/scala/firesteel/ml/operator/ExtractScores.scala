package firesteel.ml.operator

import scala.collection.mutable

import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.catalyst.expressions.aggregate.AggregateExpression
import org.apache.spark.sql.catalyst.plans.logical._

/** Parts [[Scores]] from what the optimiser merged them with, to make room for an operator. */
private[firesteel] object ExtractScores {
  def apply(plan: LogicalPlan): LogicalPlan = plan.transformUp {
    case aggregate: Aggregate if Scores.of(aggregate).nonEmpty => ofAggregate(aggregate)
    case filter @ Filter(_, projection: Project) => ofFilter(filter, projection)
    case limit if isLimit(limit) => ofLimit(limit)
  }

  /**
   * From Spark 4.2 a filter stays above the outputs that it reads, until a scan is planned. It goes
   * below them here, so that it reads an output only where the rest of its condition lets it.
   */
  private def ofFilter(filter: Filter, projection: Project): LogicalPlan = {
    val outputs = projection.projectList.collect {
      case alias @ Alias(value: OutputValue, _) if Scores.within(value) => alias.exprId -> value
    }.toMap
    val inlined = filter.condition.transformUp { case name: Attribute =>
      outputs.getOrElse(name.exprId, name)
    }
    val moves = outputs.nonEmpty && projection.projectList.forall(_.deterministic) &&
      inlined.references.subsetOf(projection.child.outputSet)
    if (moves) projection.withNewChildren(Seq(Filter(inlined, projection.child))) else filter
  }

  /** Scores of a group's totals go into a projection above the aggregate. */
  private def ofAggregate(aggregate: Aggregate): LogicalPlan = {
    val totals = mutable.LinkedHashMap.empty[Expression, NamedExpression]
    def isTotal(part: Expression): Boolean =
      part.isInstanceOf[AggregateExpression] ||
        (!part.foldable && aggregate.groupingExpressions.exists(_.semanticEquals(part)))
    def scoresTotals(part: Expression): Boolean =
      !isTotal(part) && (part.isInstanceOf[Scores] || part.children.exists(scoresTotals))
    def lifted(part: Expression): Expression =
      if (!isTotal(part)) part.mapChildren(lifted)
      else totals.getOrElseUpdate(part.canonicalized, Alias(part, "total")()).toAttribute

    val (scoring, plain) = aggregate.aggregateExpressions.partition(scoresTotals)
    val columns = aggregate.aggregateExpressions.map { column =>
      if (plain.contains(column)) column.toAttribute
      else lifted(column).asInstanceOf[NamedExpression]
    }
    if (scoring.isEmpty) aggregate
    else Project(columns, aggregate.copy(aggregateExpressions = plain ++ totals.values))
  }

  private def isLimit(node: LogicalPlan): Boolean =
    node.isInstanceOf[LocalLimit] || node.isInstanceOf[GlobalLimit] || node.isInstanceOf[Offset]

  /**
   * Spark moves projections below limits. Scoring goes back above one that it followed, and above a
   * sort's, which keeps only the first rows. Below any other, it stops at each partition's share.
   */
  private def ofLimit(limit: LogicalPlan): LogicalPlan = {
    val child = limit.children.head
    val scoring = projections(child).reverse.dropWhile(Scores.of(_).isEmpty)
    scoring.headOption.fold(limit) { lowest =>
      val read =
        PruneScoringColumns.only(
          lowest.child.output.filter(lowest.references.contains),
          lowest.child)
      val limited = scoring.foldLeft(limit.withNewChildren(Seq(read))) { (below, projection) =>
        projection.withNewChildren(Seq(below))
      }
      val goesAbove = isSorted(read) || scoring.flatMap(Scores.of).exists(_.lineage.endsInLimit)
      if (goesAbove && scoring.forall(_.projectList.forall(_.deterministic))) limited
      else if (limit.isInstanceOf[LocalLimit]) limit.withNewChildren(Seq(limited))
      else limit
    }
  }

  private def projections(plan: LogicalPlan): List[Project] = plan match {
    case projection: Project => projection :: projections(projection.child)
    case _ => Nil
  }

  private def isSorted(plan: LogicalPlan): Boolean = plan match {
    case sort: Sort => sort.global
    case _ => (isLimit(plan) || plan.isInstanceOf[Project]) && isSorted(plan.children.head)
  }
}

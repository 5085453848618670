package firesteel.ml.operator

import scala.collection.mutable

import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.catalyst.expressions.aggregate.AggregateExpression
import org.apache.spark.sql.catalyst.plans.logical._

/**
 * Separates [[Scores]] from the aggregates, filters and limits that the optimiser has merged or
 * reordered them with, so that [[InsertScoringOperator]] can then put a scoring operator in the
 * right place.
 */
private[firesteel] object ExtractScores {
  def apply(plan: LogicalPlan): LogicalPlan = plan.transformUp {
    case aggregate: Aggregate if Scores.of(aggregate).nonEmpty => ofAggregate(aggregate)
    case filter @ Filter(_, projection: Project) => ofFilter(filter, projection)
    case limit if isLimit(limit) => ofLimit(limit)
  }

  /**
   * From Spark 4.2, a filter stays above the projection of the outputs that it reads. This pushes
   * it below, so that an output is evaluated only for rows that pass the rest of the condition.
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

  /** Moves scores of grouping keys or aggregated values into a projection above the aggregate. */
  private def ofAggregate(aggregate: Aggregate): LogicalPlan = {
    val aggregated = mutable.LinkedHashMap.empty[Expression, NamedExpression]
    def isAggregated(part: Expression): Boolean =
      part.isInstanceOf[AggregateExpression] ||
        (!part.foldable && aggregate.groupingExpressions.exists(_.semanticEquals(part)))
    def scoresAggregated(part: Expression): Boolean =
      !isAggregated(part) && (part.isInstanceOf[Scores] || part.children.exists(scoresAggregated))
    def lifted(part: Expression): Expression =
      if (!isAggregated(part)) part.mapChildren(lifted)
      else aggregated.getOrElseUpdate(part.canonicalized, Alias(part, "total")()).toAttribute

    val (scoring, plain) = aggregate.aggregateExpressions.partition(scoresAggregated)
    val columns = aggregate.aggregateExpressions.map { column =>
      if (plain.contains(column)) column.toAttribute
      else lifted(column).asInstanceOf[NamedExpression]
    }
    if (scoring.isEmpty) aggregate
    else Project(columns, aggregate.copy(aggregateExpressions = plain ++ aggregated.values))
  }

  private def isLimit(node: LogicalPlan): Boolean =
    node.isInstanceOf[LocalLimit] || node.isInstanceOf[GlobalLimit] || node.isInstanceOf[Offset]

  /**
   * Spark pushes projections below limits. This moves scoring back above a limit that came before
   * `transform`, and above the limit of a sort, which keeps only the top rows. Below any other
   * limit, it makes scoring stop at each partition's share.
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
      val goesAbove = isSorted(read) || scoring.flatMap(Scores.of).exists(_.inputPlan.endsInLimit)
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

package firesteel.nn.plan

import scala.collection.mutable

/**
 * Finds the operations of an inference pass that gain from storing their activations in bfloat16.
 *
 * A region is a connected set of operations whose kernels offer bfloat16, such as the layers of a
 * transformer. Its values take half the memory, and its products need not round their inputs. But
 * each value that enters or leaves it costs a conversion, so a region stays in float unless it has
 * more operations than conversions. An operation that writes an output of the network also stays in
 * float, to keep its 24 bits.
 */
private[plan] object BFloat16Regions {

  /**
   * The outputs of the chosen operations. `operations` must be the plan's, in running order, and
   * only those that are `allowed` are considered.
   */
  def of(plan: Plan, operations: Seq[Operation], allowed: Operation => Boolean): Set[Wire] = {
    val candidates = operations.filter { operation =>
      operation.needs.offersBFloat16 && allowed(operation) &&
      !plan.outputs.contains(operation.output)
    }
    regions(candidates).filter(region => region.size > conversions(region, plan, operations))
      .flatten.toSet
  }

  /** Finds the connected sets by union-find, and gives the outputs of each. */
  private def regions(operations: Seq[Operation]): Seq[Set[Wire]] = {
    val parent = mutable.Map.empty[Wire, Wire]
    def root(value: Wire): Wire = {
      var at = value
      while (parent(at) != at) at = parent(at)
      at
    }
    for (operation <- operations) {
      val joined = operation.group.sources.filter(parent.contains).map(root) :+ operation.output
      for (value <- joined) parent(value) = joined.head
    }
    operations.map(_.output).groupBy(root).values.toVector.map(_.toSet)
  }

  /** Counts the values that enter or leave a region. */
  private def conversions(region: Set[Wire], plan: Plan, operations: Seq[Operation]): Int = {
    val crossing = for {
      operation <- operations
      input <- operation.group.sources if !plan.graph.typeOf(input).isIds
      if region(operation.output) != region(input)
    } yield input
    crossing.distinct.length
  }
}

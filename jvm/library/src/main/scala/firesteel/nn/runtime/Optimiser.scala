package firesteel.nn.runtime

import firesteel.bridge.Native
import firesteel.nn.{Shape, Slice}
import firesteel.nn.tensors.{Storage, ValueStore}

/**
 * Applies an [[UpdateRule]] to a network's trained weights, and to the rows of embedding tables
 * that it holds. The dense weights are all those outside the tables. "Memory" in a method's name
 * means the optimiser's own state, such as Adam's moments.
 */
private[nn] final class Optimiser(rule: UpdateRule, memory: Memory) {
  private val plan = memory.plan
  private val workspace = memory.workspace
  private val tables = plan.trainedTables.map(table => memory.tables(table.index))

  /** The optimiser's state: one array for the dense weights, and then one for each trained table. */
  private val slots: IndexedSeq[Storage] =
    (0 to tables.length).map(at => workspace.storage().reserve(length(at)))

  private val handle: Long = {
    val spans = Optimiser.spans(plan.trained.slices, rule)
    val names = spans.map(_.firstName) ++ tables.map(_.table.name)
    val kernel = rule.kernel.reals(
      "weightDecay" -> rule.weightDecay,
      "regParam" -> rule.regParam,
      "maxGradNorm" -> rule.maxGradNorm)
    val optimiser = Native.api.createOptimiser(
      workspace.id,
      plan.engine.name,
      kernel.kind,
      kernel.names,
      kernel.values,
      spans.flatMap(span => Seq(span.start, span.end)).toArray,
      tables.map(_.id).toArray,
      names.map(rule.stepSizeFactors.of).toArray,
      names.map(rule.weightDecayFactors.of).toArray)
    workspace.handles.own(optimiser)
  }

  /** The state of the dense weights: all first moments, for example, and then all second ones. */
  def denseMemory: ValueStore = slots(0).store(length(0))

  def zeroDenseMemory(): Unit = slots(0).zero(length(0))

  /** The state of the rows that the trained table at this position now holds, row by row. */
  def tableMemory(position: Int): ValueStore =
    slots(1 + position).reserve(length(1 + position)).store(length(1 + position))

  /** Makes step `number`, counted from 1, and zeroes the gradient. It returns the L2 penalty. */
  def step(rate: Double, number: Long): Double = Native.api.step(
    workspace.id,
    handle,
    memory.weights.id,
    memory.gradient.id,
    slots(0).id,
    slots.tail.map(_.id).toArray,
    rate,
    number)

  private def length(position: Int): Int = {
    val weights = if (position == 0) plan.trained.length else tables(position - 1).length
    Shape.checkedCount(BigInt(rule.slots) * weights, s"The memory of ${rule.kernel.kind}")
  }
}

private object Optimiser {

  /** Adjacent parameters with equal step size and decay factors, which one loop updates. */
  private final case class Span(firstName: String, start: Int, end: Int)

  /** A parameter this large is updated alone, so that each thread updates the rows that it uses. */
  private val LargeParameter: Int = 1 << 14

  private def spans(slices: Seq[Slice], rule: UpdateRule): Seq[Span] = {
    def factors(name: String): Seq[Double] =
      Seq(rule.stepSizeFactors.of(name), rule.weightDecayFactors.of(name))
    def joins(before: Slice, slice: Slice): Boolean =
      before.offset + before.shape.size == slice.offset &&
        factors(before.name) == factors(slice.name) &&
        before.shape.size.max(slice.shape.size) < LargeParameter
    slices.zip(None +: slices.map(Some(_))).foldLeft(Vector.empty[Span]) {
      case (earlier, (slice, before)) =>
        val end = slice.offset + slice.shape.size
        if (before.exists(joins(_, slice))) earlier.init :+ earlier.last.copy(end = end)
        else earlier :+ Span(slice.name, slice.offset, end)
    }
  }
}

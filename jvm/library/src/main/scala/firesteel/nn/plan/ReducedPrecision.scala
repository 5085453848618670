package firesteel.nn.plan

import firesteel.nn.Precision
import firesteel.nn.tensors.Steps

/**
 * Chooses the operations of an inference pass that multiply in int8, and those that store their
 * activations in bfloat16. An operation may do both.
 *
 * Only a network's body is narrowed: the operations on sequences, and those on images after the
 * first few convolutions. A head has few rows, so it would lose accuracy and gain no time.
 */
private[plan] object ReducedPrecision {

  /**
   * Images stay in float through this many convolutions. The first features are mostly brightness,
   * and the next layers take small differences of them, which magnifies rounding. In ResNet-50,
   * these layers would cause over nine tenths of the error of bfloat16, and of int8.
   */
  private val FloatConvolutions: Int = 4

  /** `operations` must be the plan's, in running order and in float. */
  def apply(plan: Plan, precision: Precision, operations: Seq[Operation]): Seq[Operation] = {
    val convolutions = convolutionsBefore(plan)
    def isBody(operation: Operation): Boolean = {
      val last = operation.group.last
      last.stepMapping.output != Steps.One ||
      (last.shape.pixels > 1 && convolutions(last.wire) > FloatConvolutions)
    }
    val inBFloat16 = BFloat16Regions.of(plan, operations, isBody)
    operations.map { operation =>
      val quantizes = precision == Precision.Int8 && operation.needs.offersInt8 && isBody(operation)
      val multiplied = if (quantizes) operation.inInt8 else operation
      if (inBFloat16(operation.output)) multiplied.inBFloat16 else multiplied
    }
  }

  /** For each value, the most convolutions on any path to it from an input. */
  private def convolutionsBefore(plan: Plan): Map[Wire, Int] =
    plan.nodes.foldLeft(Map.empty[Wire, Int].withDefaultValue(0)) { (counts, node) =>
      val before = node.sources.map(counts).max
      counts.updated(node.wire, if (node.runs(Fusion.Conv)) before + 1 else before)
    }
}

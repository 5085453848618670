package firesteel.nn.plan

import firesteel.nn.Precision
import firesteel.nn.tensors.Steps

/**
 * Chooses the operations of an inference pass that multiply in int8, and those that store their
 * activations in bfloat16. An operation may do both.
 *
 * Only a network's body is narrowed: the operations on sequences and on images. A head has few
 * rows, so it would lose accuracy and gain no time.
 */
private[plan] object ReducedPrecision {

  /**
   * Through this many convolutions, images keep a wider type than the precision names. The first
   * features are mostly brightness, and the next layers take small differences of them, which
   * magnifies rounding. In ResNet-50, these layers would cause most of the error.
   */
  private val SensitiveConvolutions: Int = 4

  /** `operations` must be the plan's, in running order and in float. */
  def apply(plan: Plan, precision: Precision, operations: Seq[Operation]): Seq[Operation] = {
    val convolutions = convolutionsBefore(plan)
    // Whether it works on a sequence, or on an image that has passed more convolutions than this.
    def isBody(skipped: Int)(operation: Operation): Boolean = {
      val last = operation.group.last
      last.stepMapping.output != Steps.One ||
      (last.shape.pixels > 1 && convolutions(last.wire) > skipped)
    }
    val isInt8 = precision == Precision.Int8
    // Beside the error of int8, that of bfloat16 is small even in the first layers.
    val inBFloat16 =
      BFloat16Regions.of(plan, operations, isBody(if (isInt8) 0 else SensitiveConvolutions))
    operations.map { operation =>
      val quantizes =
        isInt8 && operation.needs.offersInt8 && isBody(SensitiveConvolutions)(operation)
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

package firesteel.nn.plan

import firesteel.nn.{Engine, Layout, Shape}
import firesteel.nn.tensors.{Device, ElementType, TensorFormat}

/**
 * One layer, or several fused ones, with the [[Engine]] that runs them and the memory formats that
 * it reads and writes. An [[Instruction]] of a [[Program]] runs one operation.
 *
 * @param inputLayout the memory layout that it needs for an input of a given shape
 * @param elementType the element type of its output, and of every input but ids
 */
private[firesteel] final case class Operation(
    group: Group,
    engine: Engine,
    needs: Needs,
    inputLayout: Shape => Layout,
    outputLayout: Layout,
    elementType: ElementType,
    device: Device) {
  def inputFormat(shape: Shape): TensorFormat =
    TensorFormat(elementType, inputLayout(shape), device)
  def outputFormat: TensorFormat = TensorFormat(elementType, outputLayout, device)

  /** The value that it writes. */
  def output: Wire = group.last.wire

  /** This operation with its inputs and output in bfloat16. Its kernel must offer that. */
  def inBFloat16: Operation = withFlag("bfloat16").copy(elementType = ElementType.BFloat16)

  /** This operation with its products in int8. Its kernel must offer that. */
  def inInt8: Operation = withFlag("int8")

  private def withFlag(name: String): Operation =
    copy(group = group.copy(kernel = group.kernel.map(_.flags(name -> true))))
}

package firesteel.nn.plan

import firesteel.nn.{Shape, Tensor}
import firesteel.nn.tensors.{Device, ElementType, Steps, TensorFormat, ValueType}

/**
 * A tensor of a [[Program]], as it is planned: one [[Instruction]] writes it and others read it. It
 * holds no data.
 *
 * @param index its number in the program. The first values are the network's inputs
 * @param valueType what a row holds, which is the same on every machine
 * @param format how it is stored on this machine
 */
private[firesteel] final case class Value(
    index: Int,
    valueType: ValueType,
    format: TensorFormat,
    needsGradient: Boolean) {

  /** The floats or doubles of memory for one step of a sequence, or one row that is no sequence. */
  val stepSize: Int = format.elementType match {
    case ElementType.BFloat16 => (format.layout.rowSize(shape) + 1) / 2
    case _ => format.layout.rowSize(shape)
  }

  /** The floats or doubles of memory for a whole row or, where rows differ in length, one step. */
  val rowSize: Int = valueType.steps match {
    case Steps.Fixed(count) => Tensor.length(count, stepSize)
    case _ => stepSize
  }

  def shape: Shape = valueType.shape

  def isOnHeap: Boolean = format.device == Device.JvmHeap

  /** Whether it lies in the arena, the native memory that [[Buffers]] divides up. */
  def isBuffered: Boolean = !isOnHeap && !valueType.isIds
}

/**
 * One instruction of a [[Program]]. It runs an [[Operation]] or, without one, converts its input to
 * the format of its output.
 */
private[firesteel] final case class Instruction(
    operation: Option[Operation],
    inputs: Seq[Value],
    output: Value) {
  def nodes: Seq[Node] = operation.toList.flatMap(_.group.nodes)
  def node: Option[Node] = nodes.headOption

  /** Whether it runs a kernel that declares this. */
  def can(ability: Needs => Boolean): Boolean = operation.map(_.needs).exists(ability)

  /** The inputs that its backward pass reads: all, the first, or none. */
  def reread: Seq[Value] =
    if (!output.needsGradient || !can(_.rereadsInputs)) Nil
    else if (can(_.overwritesInput)) inputs.take(1)
    else inputs

  def rereadsOutput: Boolean = output.needsGradient && can(_.rereadsOutput)
}

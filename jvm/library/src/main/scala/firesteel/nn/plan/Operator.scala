package firesteel.nn.plan

import firesteel.nn.{Parameter, Shape}
import firesteel.nn.tensors.{Element, Kernel}

/**
 * All that the planner knows of a layer, or of a join such as a sum or a concatenation. Modules are
 * flattened into operators, and each becomes a [[Node]] once its input shapes are known.
 */
private[firesteel] trait Operator {

  /** Its name in messages and in the output of `describe`. */
  def kind: String

  def reads: InputKind = InputKind.Floats

  def sequenceMode: SequenceMode = SequenceMode.Refuses

  /**
   * Infers the output shape, the kernel and the parameters for inputs of these shapes. If they do
   * not suit, it throws an `IllegalArgumentException` that says what it needs.
   */
  def bind(inputs: Seq[Shape]): Signature
}

/**
 * What an operator does with a row that is a sequence of steps, such as tokens or points in time.
 * The operator's shapes are always those of one step.
 */
private[firesteel] sealed trait SequenceMode

private[firesteel] object SequenceMode {

  /** It takes no sequence. */
  case object Refuses extends SequenceMode

  /** It treats each step as a row of its own, as `Linear` does. */
  case object Passes extends SequenceMode

  /** It needs a sequence, and gives as many steps, as an LSTM does. */
  case object Reads extends SequenceMode

  /** It needs a sequence, and gives one vector. */
  case object Pools extends SequenceMode
}

/** The kind of input that an operator reads. */
private[firesteel] sealed abstract class InputKind(val element: Element)

private[firesteel] object InputKind {
  case object Floats extends InputKind(Element.Floats)

  /** The same number of ids in each row. */
  case object Ids extends InputKind(Element.Ids)

  /** Any number of ids in each row. */
  case object IdSequences extends InputKind(Element.Ids)
}

/**
 * An operator on inputs of known shapes.
 *
 * @param kernel the native kernel, or `None` for a layer that runs in the JVM
 * @param state the values that it updates by itself, which PyTorch calls buffers
 * @param table the size of its embedding table, if it has one
 * @param fusedAs the kind and the options with which it can be fused into the kernel before it
 * @param random whether its training passes depend on the seed
 * @param poolsMoments whether its state is the means, the variances and the count of an epoch's
 *   values, which pool exactly across workers
 * @param steps the length of its output, if it turns a plain row into a sequence
 * @param maxSteps the longest sequence that it takes
 * @param sharedAs the dotted name under which its parameters lie, if they are tied to those of
 *   other operators
 * @param drawsState whether its state is a random sample, which must not be averaged over workers
 * @param recurs whether it is recurrent, so that its matrix products have one row for each
 *   sequence, not for each step
 */
private[firesteel] final case class Signature(
    output: Shape,
    kernel: Option[Kernel] = None,
    parameters: Seq[Parameter] = Nil,
    state: Seq[Parameter] = Nil,
    table: Option[TableShape] = None,
    fusedAs: Option[Kernel] = None,
    random: Boolean = false,
    poolsMoments: Boolean = false,
    steps: Option[Int] = None,
    maxSteps: Int = Int.MaxValue,
    sharedAs: Option[String] = None,
    drawsState: Boolean = false,
    recurs: Boolean = false)

package firesteel.nn.tensors

import firesteel.nn.Shape

/** Whether a value holds numbers or ids. Its [[ElementType]] in memory is the planner's choice. */
private[firesteel] sealed abstract class Element(val name: String) extends Serializable

private[firesteel] object Element {
  case object Floats extends Element("floats")

  /** 32-bit row numbers of a table. A float would keep them exact only to 2²⁴. */
  case object Ids extends Element("ids")
}

/**
 * The length of a row that is a sequence, in steps such as tokens or points in time. The steps of
 * all rows lie end to end, without padding.
 */
private[firesteel] sealed trait Steps extends Serializable

private[firesteel] object Steps {

  /** The row is no sequence. */
  case object One extends Steps

  /** Every row has `count` steps, as the patches of an image do. */
  final case class Fixed(count: Int) extends Steps

  /** A ragged value: each row has as many steps as it has ids, or steps, in this input. */
  final case class Of(input: String) extends Steps
}

/**
 * What one row holds, in a tensor that passes between layers. It is the same on every machine,
 * unlike the tensor's [[TensorFormat]]. `shape` is that of one step, if the row is a sequence.
 */
private[firesteel] final case class ValueType(element: Element, shape: Shape, steps: Steps) {
  def isIds: Boolean = element == Element.Ids

  /** Whether rows differ in length. */
  def sequence: Boolean = steps.isInstanceOf[Steps.Of]

  override def toString: String = steps match {
    case Steps.One => shape.toString
    case Steps.Fixed(count) => s"$count x $shape"
    case _ => if (isIds) "[any]" else s"any x $shape"
  }
}

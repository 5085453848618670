package firesteel.nn.tensors

import firesteel.nn.Shape

private[firesteel] sealed abstract class Element(val name: String) extends Serializable

private[firesteel] object Element {
  case object Floats extends Element("floats")

  /** 32-bit row numbers of a table. A float would keep them exact only to 2²⁴. */
  case object Ids extends Element("ids")
}

/** How many items of its shape a row has. The items of all rows lie end to end. */
private[firesteel] sealed trait Steps extends Serializable

private[firesteel] object Steps {

  /** The row is no sequence. */
  case object One extends Steps
  final case class Fixed(count: Int) extends Steps

  /** As many as the row has ids, or steps, in this input. */
  final case class Of(input: String) extends Steps
}

/** What one row of a value holds. */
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

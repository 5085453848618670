package firesteel.nn

import firesteel.nn.plan.{SequenceMode, Operator, Scope, Signature, Wire}
import firesteel.nn.tensors.Kernel

/** Feeds its input to every branch, and joins their outputs along the channels. */
final case class Concat(modules: Module*) extends Branches(Join.Channels)

/** Feeds its input to every branch, and adds their outputs. */
final case class Sum(modules: Module*) extends Branches(Join.Addition)

/** A container that feeds its input to every branch, and merges their outputs with `join`. */
sealed abstract class Branches private[nn] (join: Module) extends Container {
  private[nn] final override def addTo(scope: Scope, inputs: Seq[Wire]): Seq[Wire] = {
    require(
      modules.nonEmpty,
      s"The ${getClass.getSimpleName} '${scope.path}' needs at least one branch.")
    join.addTo(scope, children(scope.path).flatMap(_.addTo(scope, inputs)))
  }
}

/**
 * Merges several values into one, by concatenating, adding or multiplying them.
 *
 * @param savedAs its `type` in a module's JSON
 */
private[nn] sealed abstract class Join(val kind: String, val savedAs: String)
    extends Module
    with Operator {

  /** On sequences, it joins the values at each position separately. */
  final override def sequenceMode: SequenceMode = SequenceMode.Passes

  /** A single value needs no join, and is passed on as it is. */
  override def addTo(scope: Scope, inputs: Seq[Wire]): Seq[Wire] =
    if (inputs.length == 1) inputs else Seq(scope.add(this, inputs))
}

private[nn] object Join {
  case object Channels extends Join("Concat", "Graph.concat") {
    override def bind(inputs: Seq[Shape]): Signature = {
      val first = inputs.head
      require(
        inputs.forall(_.sizes.tail == first.sizes.tail),
        "They may differ in their first size alone.")
      // A shape's first size is its channels, and the product of the others is its pixels.
      val channels = Shape.checkedCount(inputs.map(input => BigInt(input.channels)).sum, "A pixel")
      val widths = inputs.zipWithIndex.map { case (input, at) => s"channels$at" -> input.channels }
      val kernel = Kernel("concat").sizes("inputs" -> inputs.length, "pixels" -> first.pixels)
      Signature(Shape(channels +: first.sizes.tail: _*), Some(kernel.sizes(widths: _*)))
    }
  }

  case object Addition extends Join("Sum", "Graph.sum") {
    override def bind(inputs: Seq[Shape]): Signature = elementwise("sum", inputs)
  }

  case object Multiplication extends Join("Product", "Graph.product") {
    override def bind(inputs: Seq[Shape]): Signature = elementwise("product", inputs)
  }

  def all: Seq[Join] = Seq(Channels, Addition, Multiplication)

  private def elementwise(kind: String, inputs: Seq[Shape]): Signature = {
    val shape = inputs.head
    require(inputs.forall(_ == shape), "They must all be the same.")
    val kernel = Kernel(kind).over(shape).sizes("inputs" -> inputs.length, "size" -> shape.size)
    Signature(shape, Some(kernel))
  }
}

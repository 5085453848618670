package firesteel.nn

import firesteel.nn.plan.{Names, Node}
import firesteel.nn.runtime.Memory
import firesteel.nn.tensors.Storage

/**
 * Gives a [[LayerModel]] access to its parameters and state in the running network. The names are
 * those that the layer's `parameters` and `state` declare.
 */
final class LayerContext private[nn] (memory: Memory, node: Node) {

  /** The shape of one row of the layer's input. */
  def inputShape: Shape = memory.plan.graph.shapeOf(node.sources.head)

  /** A seed for random choices that differs between layers, and between training passes. */
  def seed: Long = memory.seedOf(node)

  /** A copy of a parameter's present values. */
  def parameter(name: String): Array[Double] = read(memory.weights, find(node.weights, name))

  /** Adds to a parameter's gradient. It does nothing if the layer is frozen. */
  def addGradient(name: String, gradient: Array[Double]): Unit =
    if (!node.frozen) {
      val slice = checkSize(find(node.weights, name), gradient)
      val sums = read(memory.gradient, slice)
      for (index <- sums.indices) sums(index) += gradient(index)
      memory.gradient.write(slice.offset, sums)
    }

  /** A copy of the present values of one tensor of the layer's state. */
  def state(name: String): Array[Double] = read(memory.state, find(node.state, name))

  /** Replaces one tensor of the layer's state. It does nothing if the layer is frozen. */
  def setState(name: String, values: Array[Double]): Unit =
    if (!node.frozen) memory.state.write(checkSize(find(node.state, name), values).offset, values)

  private def read(storage: Storage, slice: Slice): Array[Double] =
    storage.read(slice.offset, slice.shape.size)

  /** Finds a tensor by its name within the layer. Its slice has the full dotted name. */
  private def find(slices: Seq[Slice], name: String): Slice =
    slices.find(_.name == Names.join(node.name, name)).getOrElse {
      throw new IllegalArgumentException(s"It declares nothing named '$name'.")
    }

  private def checkSize(slice: Slice, values: Array[Double]): Slice = {
    require(
      values.length == slice.shape.size,
      s"'${slice.name}' has ${slice.shape.size} values, but got ${values.length}.")
    slice
  }
}

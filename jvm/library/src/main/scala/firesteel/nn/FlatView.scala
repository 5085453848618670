package firesteel.nn

import firesteel.nn.runtime.{Memory, NativeTable}
import firesteel.nn.tensors.{Storage, Values}

/** A network's dense weights and its tables as users see them: one vector, in the layers' order. */
private[nn] final class FlatView(memory: Memory) {
  private val graph = memory.plan.graph

  lazy val length: Int =
    Shape.checkedCount(graph.parameters.map(own => BigInt(own.shape.size)).sum, "The flat weights")

  lazy val slices: Seq[Slice] = {
    val offsets = graph.parameters.scanLeft(0)(_ + _.shape.size)
    graph.parameters.zip(offsets).map { case (slice, offset) => slice.copy(offset = offset) }
  }

  def weights: Array[Double] = read(memory.weights, _.weights)
  def gradient: Array[Double] = read(memory.gradient, _.gradient)

  def setWeights(flat: Array[Double]): Unit = {
    // Rounding refuses a value that is too large, before anything has changed.
    val rounded = Values.of(flat).in(memory.workspace.precision)
    if (graph.tables.isEmpty) rounded.write(memory.weights.id, 0)
    else {
      for ((own, seen) <- graph.parameters.zip(slices)) {
        val target = tableOf(own).fold(memory.weights)(_.holdAll())
        rounded.slice(seen.offset, seen.shape.size).write(target.id, own.offset)
      }
    }
  }

  private def read(dense: Storage, ofTable: NativeTable => Values): Array[Double] =
    if (graph.tables.isEmpty) dense.read(0, length)
    else {
      val flat = Values.zeros(length, Precision.Double)
      for ((own, seen) <- graph.parameters.zip(slices)) {
        val values = tableOf(own).fold(dense.readValues(own.offset, own.shape.size))(ofTable)
        flat.put(seen.offset, values.toDoubles)
      }
      flat.toDoubles
    }

  private def tableOf(slice: Slice): Option[NativeTable] =
    memory.tables.find(_.table.slice == slice)
}

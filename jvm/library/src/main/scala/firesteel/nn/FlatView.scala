package firesteel.nn

import firesteel.nn.runtime.{Memory, NativeTable}
import firesteel.nn.tensors.{Storage, Values}

/**
 * Presents a network's parameters to users as one flat vector, in the order of the layers. Inside
 * the network, each embedding table is stored apart from the vector of all other weights, which is
 * called dense here.
 */
private[nn] final class FlatView(memory: Memory) {
  private val graph = memory.plan.graph

  lazy val length: Int =
    Shape.checkedCount(
      graph.parameters.map(stored => BigInt(stored.shape.size)).sum,
      "The flat weights")

  /** Each parameter with its offset in the flat vector, which differs from where it is stored. */
  lazy val slices: Seq[Slice] = {
    val offsets = graph.parameters.scanLeft(0)(_ + _.shape.size)
    graph.parameters.zip(offsets).map { case (slice, offset) => slice.copy(offset = offset) }
  }

  def weights: Array[Double] = read(memory.weights, _.weights.onHeap)
  def gradient: Array[Double] = read(memory.gradient, _.gradient.onHeap)

  def setWeights(flat: Array[Double]): Unit = {
    // Rounding comes first, so a value too large for a float is refused before any is written.
    val rounded = Values.of(flat).in(memory.workspace.precision)
    if (graph.tables.isEmpty) rounded.toNative(memory.weights.id, 0)
    else {
      for ((stored, flatSlice) <- graph.parameters.zip(slices)) {
        val target = tableOf(stored).fold(memory.weights)(_.holdAll())
        rounded.slice(flatSlice.offset, flatSlice.shape.size).toNative(target.id, stored.offset)
      }
    }
  }

  /** Joins the weights, or the gradients, of the dense vector and the tables into one array. */
  private def read(dense: Storage, ofTable: NativeTable => Values): Array[Double] =
    if (graph.tables.isEmpty) dense.read(0, length)
    else {
      val flat = Values.zeros(length, Precision.Double)
      for ((stored, flatSlice) <- graph.parameters.zip(slices)) {
        val values =
          tableOf(stored).fold(dense.readValues(stored.offset, stored.shape.size))(ofTable)
        flat.put(flatSlice.offset, values.toDoubles)
      }
      flat.toDoubles
    }

  /** The embedding table that this parameter is, or `None` if it lies in the dense vector. */
  private def tableOf(slice: Slice): Option[NativeTable] =
    memory.tables.find(_.table.slice == slice)
}

package firesteel.nn.plan

import java.util.SplittableRandom

import scala.collection.mutable

import firesteel.nn.{Parameter, Shape, Slice}
import firesteel.nn.tensors.Values

/**
 * Lays named parameters end to end in one vector, as a network's weights and its state (PyTorch's
 * buffers) are stored. It records only their places, and holds no values.
 */
private[firesteel] final class FlatVector {
  private val entries = mutable.LinkedHashMap.empty[String, FlatVector.Entry]
  private var total: Int = 0

  def length: Int = total
  def slices: Seq[Slice] = entries.values.map(_.slice).toVector

  /** The slices that a weight file holds. */
  def savedSlices: Seq[Slice] = entries.values.filter(_.parameter.saved).map(_.slice).toVector

  def add(path: String, parameter: Parameter): Slice = {
    val slice = Slice(Names.join(path, parameter.name), parameter.shape, total)
    require(!entries.contains(slice.name), s"Two parameters are named '${slice.name}'.")
    total = Shape.checkedCount(BigInt(total) + slice.shape.size, "The network's weights")
    entries(slice.name) = FlatVector.Entry(slice, parameter)
    slice
  }

  /** Like `add`, but for tied weights: if the name exists already, it returns that slice. */
  def share(path: String, parameter: Parameter): Slice =
    entries.get(Names.join(path, parameter.name)).fold(add(path, parameter))(_.slice)

  /** Gives `write` the initial values and their offset, a few at a time to spare the heap. */
  def initialise(random: SplittableRandom, skipped: Slice => Boolean = _ => false)(
      write: (Int, Array[Double]) => Unit): Unit =
    for (entry <- entries.values if !skipped(entry.slice)) {
      val size = entry.slice.shape.size
      for (start <- 0 until size by Values.Chunk) {
        val values = new Array[Double](Values.Chunk.min(size - start))
        for (index <- values.indices) values(index) = entry.parameter.init.draw(random)
        write(entry.slice.offset + start, values)
      }
    }
}

private object FlatVector {
  private final case class Entry(slice: Slice, parameter: Parameter)
}

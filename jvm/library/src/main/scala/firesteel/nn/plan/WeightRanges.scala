package firesteel.nn.plan

import firesteel.nn.Slice
import firesteel.nn.tensors.ValueStore

/**
 * Some ranges of a network's weight vector, such as the trained or the frozen ones. Their values
 * are sent between the driver and the tasks packed end to end.
 */
private[firesteel] final class WeightRanges(val slices: Seq[Slice]) {

  /** The slices, with neighbours joined into one. */
  val parts: Seq[WeightRanges.Part] =
    slices.foldLeft(Vector.empty[WeightRanges.Part]) { (earlier, slice) =>
      val size = slice.shape.size
      earlier.lastOption match {
        case Some(last) if last.start + last.length == slice.offset =>
          earlier.init :+ last.copy(length = last.length + size)
        case Some(last) =>
          earlier :+ WeightRanges.Part(slice.offset, size, last.packedAt + last.length)
        case None => Vector(WeightRanges.Part(slice.offset, size, 0))
      }
    }

  val length: Int = parts.map(_.length).sum

  /** A view of these ranges of `whole`, end to end. If they cover it, it is `whole` itself. */
  def of(whole: ValueStore): ValueStore =
    if (length == whole.length) whole
    else {
      val starts = parts.map(_.packedAt).toArray
      ValueStore.view(length, whole.precision) { index =>
        val found = java.util.Arrays.binarySearch(starts, index)
        val part = parts(if (found < 0) -found - 2 else found)
        val offset = index - part.packedAt
        ValueStore.Run(whole, part.start + offset, part.length - offset)
      }
    }
}

private[firesteel] object WeightRanges {

  /** A range that lies at `start` in the whole vector, and at `packedAt` in the packed one. */
  final case class Part(start: Int, length: Int, packedAt: Int)
}

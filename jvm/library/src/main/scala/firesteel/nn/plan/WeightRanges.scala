package firesteel.nn.plan

import firesteel.nn.Slice
import firesteel.nn.tensors.Values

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

  /** The parts that hold `count` packed values from `first` on. `packedAt` counts from `first`. */
  def within(first: Int, count: Int): Seq[WeightRanges.Part] =
    parts.filter(part => part.packedAt < first + count && part.packedAt + part.length > first).map {
      part =>
        val from = part.packedAt.max(first)
        WeightRanges.Part(
          part.start + from - part.packedAt,
          (part.packedAt + part.length).min(first + count) - from,
          from - first)
    }

  /** These ranges of `whole`, end to end. If they cover it, the result is `whole` itself. */
  def pack(whole: Values): Values =
    if (length == whole.length) whole
    else {
      val packed = Values.zeros(length, whole.precision)
      for (part <- parts) whole.copyTo(part.start, packed, part.packedAt, part.length)
      packed
    }

  /** `whole` with these parts replaced, in `packed`'s precision. It may be `packed` itself. */
  def replaced(whole: Values, packed: Values): Values =
    if (length == whole.length) packed
    else {
      val result = whole.in(packed.precision).copy
      for (part <- parts) packed.copyTo(part.packedAt, result, part.start, part.length)
      result
    }
}

private[firesteel] object WeightRanges {

  /** A range that lies at `start` in the whole vector, and at `packedAt` in the packed one. */
  final case class Part(start: Int, length: Int, packedAt: Int)
}

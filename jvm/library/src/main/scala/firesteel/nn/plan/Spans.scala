package firesteel.nn.plan

import firesteel.nn.Slice
import firesteel.nn.tensors.Values

/** Parts of a network's flat weights. Values for them travel packed end to end. */
private[firesteel] final class Spans(val slices: Seq[Slice]) {

  /** Neighbouring slices are joined. */
  val parts: Seq[Spans.Part] = slices.foldLeft(Vector.empty[Spans.Part]) { (earlier, slice) =>
    val size = slice.shape.size
    earlier.lastOption match {
      case Some(last) if last.start + last.length == slice.offset =>
        earlier.init :+ last.copy(length = last.length + size)
      case Some(last) => earlier :+ Spans.Part(slice.offset, size, last.packedAt + last.length)
      case None => Vector(Spans.Part(slice.offset, size, 0))
    }
  }

  val length: Int = parts.map(_.length).sum

  /** The parts of `count` packed values from `first` on, which they count from. */
  def within(first: Int, count: Int): Seq[Spans.Part] =
    parts.filter(own => own.packedAt < first + count && own.packedAt + own.length > first).map {
      own =>
        val from = own.packedAt.max(first)
        Spans.Part(
          own.start + from - own.packedAt,
          (own.packedAt + own.length).min(first + count) - from,
          from - first)
    }

  /** It may give `whole` itself. */
  def pack(whole: Values): Values =
    if (length == whole.length) whole
    else {
      val packed = Values.zeros(length, whole.precision)
      for (part <- parts) whole.copyTo(part.start, packed, part.packedAt, part.length)
      packed
    }

  /** `whole` with these parts replaced, in `packed`'s precision. It may give `packed` itself. */
  def replaced(whole: Values, packed: Values): Values =
    if (length == whole.length) packed
    else {
      val result = whole.in(packed.precision).copy
      for (part <- parts) packed.copyTo(part.packedAt, result, part.start, part.length)
      result
    }
}

private[firesteel] object Spans {
  final case class Part(start: Int, length: Int, packedAt: Int)
}

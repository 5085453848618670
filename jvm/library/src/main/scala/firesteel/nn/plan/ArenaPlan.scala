package firesteel.nn.plan

import java.util.{TreeMap, TreeSet}

import scala.collection.mutable

import firesteel.nn.tensors.Steps

/**
 * Where a value lies in the arena, the one native allocation that holds a pass's activations and
 * gradients. The arena has one region for fixed-size values, and one for each sequence input.
 * Offsets and sizes count elements for one row, or one step of a sequence, and a batch multiplies
 * them.
 */
private[firesteel] final case class ArenaSlot(steps: Steps, offset: Long, size: Int)

/**
 * A best-fit allocator of arena slots, which [[Buffers]] drives while it plans a program's memory.
 * It only computes offsets. Slots that are in use at one time never overlap.
 */
private[nn] final class ArenaPlan {
  private val regions = mutable.LinkedHashMap.empty[Steps, ArenaPlan.Region]
  private val taken = mutable.ArrayBuffer.empty[ArenaSlot]

  def slots: IndexedSeq[ArenaSlot] = taken.toVector

  /** Each region's elements for one row or step. */
  def extents: Seq[(Steps, Long)] = regions.toVector.map { case (steps, region) =>
    steps -> region.extent
  }

  /** Returns the number of a new slot, or `None` for a value that lies outside the arena. */
  def take(value: Value): Option[Int] =
    if (!value.isBuffered) None
    else {
      val steps = if (value.valueType.sequence) value.valueType.steps else Steps.One
      val region = regions.getOrElseUpdate(steps, new ArenaPlan.Region)
      taken += ArenaSlot(steps, region.take(ArenaPlan.inCacheLines(value.rowSize)), value.rowSize)
      Some(taken.length - 1)
    }

  def release(number: Option[Int]): Unit =
    for (slot <- number.map(taken))
      regions(slot.steps).release(slot.offset, ArenaPlan.inCacheLines(slot.size))
}

private object ArenaPlan {

  /** Rounds up to 16 floats, a cache line, which keeps every slot aligned for any batch size. */
  private def inCacheLines(size: Int): Long = (size + 15L) / 16 * 16

  private final case class Gap(offset: Long, size: Long) {
    def end: Long = offset + size
  }

  private final class Region {
    private val byOffset = new TreeMap[Long, Gap]
    private val bySize = new TreeSet[Gap](Ordering.by((gap: Gap) => (gap.size, gap.offset)))
    var extent: Long = 0

    /** Returns an offset in the smallest gap that is large enough, or else at the end. */
    def take(size: Long): Long = {
      val gap =
        Option(bySize.ceiling(Gap(0, size))).orElse(endingAt(extent)).getOrElse(Gap(extent, 0))
      remove(gap)
      if (gap.size > size) add(Gap(gap.offset + size, gap.size - size))
      extent = extent.max(gap.offset + size)
      gap.offset
    }

    def release(offset: Long, size: Long): Unit = {
      val neighbours = endingAt(offset).toList ++ Option(byOffset.get(offset + size))
      neighbours.foreach(remove)
      add(Gap(neighbours.foldLeft(offset)(_ min _.offset), size + neighbours.map(_.size).sum))
    }

    private def endingAt(end: Long): Option[Gap] =
      Option(byOffset.lowerEntry(end)).map(_.getValue).filter(_.end == end)

    private def add(gap: Gap): Unit = {
      byOffset.put(gap.offset, gap)
      bySize.add(gap)
    }

    private def remove(gap: Gap): Unit = {
      byOffset.remove(gap.offset)
      bySize.remove(gap)
    }
  }
}

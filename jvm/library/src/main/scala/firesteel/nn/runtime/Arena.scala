package firesteel.nn.runtime

import scala.collection.mutable

import firesteel.bridge.Native
import firesteel.nn.Tensor
import firesteel.nn.plan.{Buffers, ArenaSlot}
import firesteel.nn.tensors.{Steps, Storage, Workspace}

/**
 * One native allocation that holds the activations and gradients of a pass. [[Buffers]] has planned
 * a slot in it for each, and this scales the slots to a batch. It only grows.
 *
 * It has a region for the values of fixed size, and one for those of each sequence input.
 */
private[nn] final class Arena(workspace: Workspace) {
  private lazy val id: Long = workspace.handles.own(Native.api.createArena(workspace.isDouble))
  private val tensors = mutable.Map.empty[Int, Storage]
  private var capacity: Long = 0
  private var regions: Map[Steps, Arena.Region] = Map.empty

  /** Lays the regions out for a batch. `counts` gives its rows, and the steps of each sequence. */
  def prepare(buffers: Buffers, counts: Steps => Int): Unit = {
    var length = 0L
    regions = buffers.extents.map { case (steps, extent) =>
      val region = Arena.Region(length, counts(steps))
      length += extent * region.count
      steps -> region
    }.toMap
    if (length > capacity) {
      // This refuses a batch for which one tensor would be too long, before anything is allocated.
      for (slot <- buffers.slots) Tensor.length(regions(slot.steps).count, slot.size)
      // Lengths that vary with the data get some slack, so that not every longer batch allocates.
      val withSlack = if (regions.keys.forall(_ == Steps.One)) length else length * 5 / 4
      capacity = 0
      Native.api.reserveArena(id, withSlack)
      capacity = withSlack
    }
  }

  /** The tensor in a slot. Any tensor that overlaps it becomes empty. */
  def tensor(number: Int, slot: ArenaSlot, length: Int): Storage = {
    val storage = tensors.getOrElseUpdate(number, workspace.storage().reserve(0))
    val region = regions(slot.steps)
    Native.api.place(id, storage.id, region.start + slot.offset * region.count, length)
    storage
  }
}

private object Arena {

  /** A region's first element, and the number of rows or sequence steps that it holds. */
  private final case class Region(start: Long, count: Int)
}

package firesteel.nn.runtime

import scala.collection.mutable

import firesteel.bridge.Native
import firesteel.nn.Tensor
import firesteel.nn.plan.{Buffers, Plot}
import firesteel.nn.tensors.{Steps, Storage, Workspace}

/** The native memory of a network's values and gradients. It only grows. */
private[nn] final class Arena(workspace: Workspace) {
  private lazy val id: Long = workspace.handles.own(Native.api.createArena(workspace.isDouble))
  private val tensors = mutable.Map.empty[Int, Storage]
  private var capacity: Long = 0
  private var regions: Map[Steps, Arena.Region] = Map.empty

  /** Lays the regions out for a pass that has `counts` of each kind of steps. */
  def prepare(buffers: Buffers, counts: Steps => Int): Unit = {
    var length = 0L
    regions = buffers.extents.map { case (steps, extent) =>
      val region = Arena.Region(length, counts(steps))
      length += extent * region.count
      steps -> region
    }.toMap
    if (length > capacity) {
      for (plot <- buffers.plots) Tensor.length(regions(plot.steps).count, plot.size)
      // Lengths that vary with the data get some slack, so that not each new record allocates.
      val room = if (regions.keys.forall(_ == Steps.One)) length else length * 5 / 4
      capacity = 0
      Native.api.reserveArena(id, room)
      capacity = room
    }
  }

  /** It takes the place from any value that lay there. */
  def tensor(number: Int, plot: Plot, length: Int): Storage = {
    val own = tensors.getOrElseUpdate(number, workspace.storage().reserve(0))
    val region = regions(plot.steps)
    Native.api.place(id, own.id, region.start + plot.offset * region.count, length)
    own
  }
}

private object Arena {
  private final case class Region(start: Long, count: Int)
}

package firesteel.nn.runtime

import java.util.Arrays

import firesteel.bridge.Native
import firesteel.nn.IdTensor
import firesteel.nn.plan.Table
import firesteel.nn.tensors.{Storage, ValueStore, Values, Workspace}

/** The rows of an embedding table in native memory: all of them, or those that will be read. */
private[nn] final class NativeTable(val table: Table, workspace: Workspace) {
  private val values = workspace.storage()
  private val gradientCopy = workspace.storage()
  private var rows: Int = 0
  private var heldIds: Array[Int] = Array.emptyIntArray
  private var onHeap: Option[Values] = None

  lazy val id: Long =
    workspace.handles.own(Native.api.createTable(workspace.isDouble, table.count, table.width))

  /** The number of values that it holds. */
  def length: Int = rows * table.width

  /** Makes room for all rows, which the caller then writes. */
  def holdAll(): Storage = {
    Native.api.holdAll(id, values.reserve(table.length).id)
    rows = table.count
    onHeap = None
    values
  }

  /** Replaces the rows that it holds with those of these ascending `ids`. */
  def hold(ids: Array[Int], source: ValueStore): Unit = {
    Native.api.holdRows(id, ids, values.reserve(source.length).id)
    rows = ids.length
    heldIds = ids
    weights.write(0, source)
  }

  /** The ids that `hold` was last given. */
  def ids: Array[Int] = heldIds

  /** Sets a read-only table. A large one stays on the heap, and each pass copies the rows it needs. */
  def lend(whole: Values): Unit =
    if (whole.bytes <= NativeTable.CopiedBytes) holdAll().load(whole) else onHeap = Some(whole)

  /** Called before each pass, with the ids that it will read. */
  def prepare(batch: IdTensor): Unit =
    for (whole <- onHeap) {
      val read = NativeTable.distinct(batch.ids)
      hold(read, ValueStore.rows(whole, table.width, read))
    }

  def weights: ValueStore = values.store(length)

  /** A copy of the held rows' gradient, which is valid until the next call. */
  def gradient: ValueStore = {
    Native.api.readRowGradient(id, gradientCopy.reserve(length).id)
    gradientCopy.store(length)
  }

  def setGradient(source: ValueStore): Unit = {
    gradientCopy.reserve(length).store(length).write(0, source)
    Native.api.setRowGradient(id, gradientCopy.id)
  }

  def zeroGradient(): Unit = Native.api.zeroRowGradient(id)
}

private object NativeTable {

  /** The largest table that `lend` copies whole. That takes about as long as starting a task. */
  private val CopiedBytes: Long = 8L << 20

  /** The distinct ids, in ascending order. */
  private def distinct(ids: Array[Int]): Array[Int] = {
    val sorted = ids.clone()
    Arrays.sort(sorted)
    var kept = 0
    for (at <- sorted.indices) {
      if (kept == 0 || sorted(kept - 1) != sorted(at)) {
        sorted(kept) = sorted(at)
        kept += 1
      }
    }
    Arrays.copyOf(sorted, kept)
  }
}

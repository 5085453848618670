package firesteel.nn.runtime

import java.util.Arrays

import firesteel.bridge.Native
import firesteel.nn.IdTensor
import firesteel.nn.plan.{Table, TableRows}
import firesteel.nn.tensors.{Storage, Values, Workspace}

/** The rows of an embedding table in native memory: all of them, or those that will be read. */
private[nn] final class NativeTable(val table: Table, workspace: Workspace) {
  private val values = workspace.storage()
  private val gradientCopy = workspace.storage()
  private var rows: Int = 0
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

  /** Replaces the rows that it holds with these. */
  def hold(subset: TableRows): Unit = {
    Native.api.holdRows(id, subset.ids, values.load(subset.values).id)
    rows = subset.ids.length
  }

  /** Sets a read-only table. A large one stays on the heap, and each pass copies the rows it needs. */
  def lend(whole: Values): Unit =
    if (whole.bytes <= NativeTable.CopiedBytes) holdAll().load(whole) else onHeap = Some(whole)

  /** Called before each pass, with the ids that it will read. */
  def prepare(batch: IdTensor): Unit =
    for (whole <- onHeap)
      hold(TableRows.gather(whole, table.width, NativeTable.distinct(batch.ids)))

  def weights: Values = values.readValues(0, length)

  def gradient: Values = {
    Native.api.readRowGradient(id, gradientCopy.reserve(length).id)
    gradientCopy.readValues(0, length)
  }

  def setGradient(source: Values): Unit =
    Native.api.setRowGradient(id, gradientCopy.load(source).id)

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

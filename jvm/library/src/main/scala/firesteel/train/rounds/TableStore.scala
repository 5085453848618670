package firesteel.train.rounds

import scala.collection.mutable

import firesteel.nn.Tensor
import firesteel.nn.plan.{Table, TableRows}
import firesteel.nn.tensors.{Heap, Values}
import firesteel.train.checkpoint.Snapshot

/**
 * A trained table on the driver, from which rounds take rows and to which they return them. The
 * solver's memory is kept only for the rows that have been trained.
 *
 * @param weights the whole table, which it changes in place
 * @param slots the values that the solver remembers for each weight
 */
private[rounds] final class TableStore(val table: Table, weights: Values, slots: Int) {
  private val rowMemory = slots * table.width
  private val pageRows = (TableStore.PageValues / rowMemory.max(1)).max(1)

  /** The memory may be more than one array holds, so a snapshot has it in parts. */
  private val partRows = pageRows * TableStore.PagesInAPart
  private val pages = mutable.ArrayBuffer.empty[Values]

  /** For each id, its place among the remembered rows, counted from 1; or 0. */
  private val places = new Array[Int](if (slots == 0) 0 else table.count)
  private var remembered: Int = 0

  private val idsKey = s"tableIds.${table.index}"
  private val memoryKey = s"tableMemory.${table.index}"

  def take(ids: Array[Int], withMemory: Boolean): RowState = {
    val memory = if (withMemory) memoryOf(ids) else Values.zeros(0, weights.precision)
    RowState(ids, TableRows.gather(weights, table.width, ids).values, memory)
  }

  def put(rows: RowState): Unit = {
    val width = table.width
    for (at <- rows.ids.indices)
      rows.weights.copyTo(at * width, weights, rows.ids(at) * width, width)
    remember(rows.ids, rows.memory)
  }

  /** The ids go as doubles, which hold them exactly. */
  def addedTo(snapshot: Snapshot): Snapshot = {
    val ids = java.util.stream.IntStream.range(0, places.length).filter(places(_) > 0).toArray
    val parts = ids.grouped(partRows).map(memoryOf).toVector
    snapshot.add(idsKey, ids.map(_.toDouble)).addSeries(memoryKey, parts)
  }

  def restore(snapshot: Snapshot): Unit = {
    val ids = snapshot.doubles(idsKey).map(_.toInt)
    var done = 0
    for (part <- snapshot.series(memoryKey)) {
      val rows = part.length / rowMemory
      remember(ids.slice(done, done + rows), part)
      done += rows
    }
  }

  private def memoryOf(ids: Array[Int]): Values = {
    val memory = Values.zeros(Tensor.length(ids.length, rowMemory), weights.precision)
    if (slots > 0) {
      for (at <- ids.indices) {
        val place = places(ids(at)) - 1
        if (place >= 0) pageOf(place).copyTo(offsetOf(place), memory, at * rowMemory, rowMemory)
      }
    }
    memory
  }

  private def remember(ids: Array[Int], memory: Values): Unit =
    if (slots > 0) {
      for (at <- ids.indices) {
        if (places(ids(at)) == 0) places(ids(at)) = nextPlace()
        val place = places(ids(at)) - 1
        memory.copyTo(at * rowMemory, pageOf(place), offsetOf(place), rowMemory)
      }
    }

  private def nextPlace(): Int = {
    if (remembered % pageRows == 0) {
      val bytes = weights.bytes + remembered.toLong * rowMemory * weights.precision.bytes
      Heap.require(
        bytes,
        s"The table '${table.name}', with the solver's memory of $remembered rows,")
      pages += Values.zeros(pageRows * rowMemory, weights.precision)
    }
    remembered += 1
    remembered
  }

  private def pageOf(place: Int): Values = pages(place / pageRows)
  private def offsetOf(place: Int): Int = place % pageRows * rowMemory
}

private object TableStore {
  private val PageValues: Int = 1 << 16
  private val PagesInAPart: Int = 64
}

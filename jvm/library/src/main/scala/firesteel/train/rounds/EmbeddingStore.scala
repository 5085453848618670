package firesteel.train.rounds

import scala.collection.mutable

import firesteel.nn.Tensor
import firesteel.nn.plan.Table
import firesteel.nn.tensors.{ValueStore, Values}
import firesteel.nn.tensors.ValueStore.Run
import firesteel.train.checkpoint.Snapshot
import firesteel.train.transfer.{Scratch, Shipment}

/**
 * A trained embedding table on the driver. [[LocalSgd]] sends its workers the rows that they need,
 * and puts the updated rows back. Optimizer state is allocated, in pages, only for rows that have
 * been trained.
 *
 * @param weights the whole table, which is updated in place
 * @param slots the number of values of optimizer state for each weight
 */
private[rounds] final class EmbeddingStore(
    val table: Table,
    weights: Values,
    slots: Int,
    scratch: Scratch) {
  val statePerRow: Int = slots * table.width
  private val pageRows = (EmbeddingStore.PageValues / statePerRow.max(1)).min(table.count).max(1)
  private val pages = mutable.ArrayBuffer.empty[ValueStore]
  private val untrained = Values.zeros(statePerRow, weights.precision)

  /** For each id, the position of its optimizer state counted from 1, or 0 if it has none yet. */
  private val places = new Array[Int](if (slots == 0) 0 else table.count)
  private var rowsWithState: Int = 0

  private val idsKey = s"tableIds.${table.index}"
  private val stateKey = s"tableMemory.${table.index}"

  /** A view of the weights of these rows. */
  def weightsOf(ids: Array[Int]): ValueStore = ValueStore.rows(weights, table.width, ids)

  /** A view of their optimizer state, for reading. A row that was never trained has zeros. */
  def stateOf(ids: Array[Int]): ValueStore =
    ValueStore.view(Tensor.length(ids.length, statePerRow), weights.precision) { index =>
      val (place, offset) = (places(ids(index / statePerRow)) - 1, index % statePerRow)
      if (place < 0) Run(untrained, offset, statePerRow - offset)
      else
        Run(pages(place / pageRows), place % pageRows * statePerRow + offset, statePerRow - offset)
    }

  /** Overwrites the weights and the optimizer state of these rows. */
  def put(ids: Array[Int], rows: ValueStore, state: ValueStore): Unit = {
    weightsOf(ids).write(0, rows)
    putState(ids, state)
  }

  /** Adds the optimizer state to a checkpoint. It is in parts, since one vector may not hold it. */
  def addedTo(snapshot: Snapshot): Snapshot = {
    val ids = java.util.stream.IntStream.range(0, places.length).filter(places(_) > 0).toArray
    snapshot.add(idsKey, Shipment.ofIds(ids))
      .addSeries(stateKey, ids.grouped(pageRows).map(stateOf).toVector)
  }

  /** Reads back the optimizer state that `addedTo` saved. The weights are restored elsewhere. */
  def restore(snapshot: Snapshot): Unit = {
    val ids = Shipment.idsIn(snapshot.values(idsKey))
    var done = 0
    for (part <- snapshot.series(stateKey)) {
      val rows = part.length / statePerRow
      putState(ids.slice(done, done + rows), part)
      done += rows
    }
  }

  private def putState(ids: Array[Int], state: ValueStore): Unit = if (slots > 0) {
    for (at <- ids.indices if places(ids(at)) == 0) {
      if (rowsWithState % pageRows == 0) {
        pages += scratch.zeros(pageRows * statePerRow, weights.precision)
      }
      rowsWithState += 1
      places(ids(at)) = rowsWithState
    }
    stateOf(ids).write(0, state)
  }
}

private object EmbeddingStore {

  /** The values of optimizer state that are allocated at a time. A page on disk is an open file. */
  private val PageValues: Int = 1 << 22
}

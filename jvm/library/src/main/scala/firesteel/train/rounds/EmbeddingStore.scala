package firesteel.train.rounds

import scala.collection.mutable

import firesteel.nn.Tensor
import firesteel.nn.plan.{Table, TableRows}
import firesteel.nn.tensors.{Heap, Values}
import firesteel.train.checkpoint.Snapshot

/**
 * A trained embedding table on the driver. Each round of [[LocalSgd]] takes out the rows that it
 * needs, and puts the updated rows back. Optimizer state is allocated, in pages, only for rows that
 * have been trained.
 *
 * @param weights the whole table, which is updated in place
 * @param slots the number of values of optimizer state for each weight
 */
private[rounds] final class EmbeddingStore(val table: Table, weights: Values, slots: Int) {
  private val statePerRow = slots * table.width
  private val pageRows = (EmbeddingStore.PageValues / statePerRow.max(1)).max(1)

  /**
   * The table rows in one part of a checkpoint. The optimizer state may be too large for one array,
   * so a checkpoint stores it in parts.
   */
  private val partRows = pageRows * EmbeddingStore.PagesInAPart
  private val pages = mutable.ArrayBuffer.empty[Values]

  /** For each id, the position of its optimizer state counted from 1, or 0 if it has none yet. */
  private val places = new Array[Int](if (slots == 0) 0 else table.count)
  private var rowsWithState: Int = 0

  private val idsKey = s"tableIds.${table.index}"
  private val stateKey = s"tableMemory.${table.index}"

  /** Copies out the rows of these ids. A row that was never trained has a state of zeros. */
  def take(ids: Array[Int], withOptimizerState: Boolean): EmbeddingRows = {
    val optimizerState =
      if (withOptimizerState) optimizerStateOf(ids) else Values.zeros(0, weights.precision)
    EmbeddingRows(ids, TableRows.gather(weights, table.width, ids).values, optimizerState)
  }

  /** Overwrites the weights and the optimizer state of these rows. */
  def put(rows: EmbeddingRows): Unit = {
    val width = table.width
    for (at <- rows.ids.indices)
      rows.weights.copyTo(at * width, weights, rows.ids(at) * width, width)
    storeState(rows.ids, rows.optimizerState)
  }

  /**
   * Adds the optimizer state to a checkpoint. The ids are stored as doubles, which hold them
   * exactly.
   */
  def addedTo(snapshot: Snapshot): Snapshot = {
    val ids = java.util.stream.IntStream.range(0, places.length).filter(places(_) > 0).toArray
    val parts = ids.grouped(partRows).map(optimizerStateOf).toVector
    snapshot.add(idsKey, ids.map(_.toDouble)).addSeries(stateKey, parts)
  }

  /** Reads back the optimizer state that `addedTo` saved. The weights are restored elsewhere. */
  def restore(snapshot: Snapshot): Unit = {
    val ids = snapshot.doubles(idsKey).map(_.toInt)
    var done = 0
    for (part <- snapshot.series(stateKey)) {
      val rows = part.length / statePerRow
      storeState(ids.slice(done, done + rows), part)
      done += rows
    }
  }

  private def optimizerStateOf(ids: Array[Int]): Values = {
    val optimizerState = Values.zeros(Tensor.length(ids.length, statePerRow), weights.precision)
    if (slots > 0) {
      for (at <- ids.indices) {
        val place = places(ids(at)) - 1
        if (place >= 0)
          pageOf(place).copyTo(offsetOf(place), optimizerState, at * statePerRow, statePerRow)
      }
    }
    optimizerState
  }

  private def storeState(ids: Array[Int], optimizerState: Values): Unit =
    if (slots > 0) {
      for (at <- ids.indices) {
        if (places(ids(at)) == 0) places(ids(at)) = nextPlace()
        val place = places(ids(at)) - 1
        optimizerState.copyTo(at * statePerRow, pageOf(place), offsetOf(place), statePerRow)
      }
    }

  /**
   * Reserves room for one more row's optimizer state, and returns its position counted from 1. It
   * adds a page if the last one is full.
   */
  private def nextPlace(): Int = {
    if (rowsWithState % pageRows == 0) {
      val bytes = weights.bytes + rowsWithState.toLong * statePerRow * weights.precision.bytes
      Heap.require(
        bytes,
        s"The table '${table.name}', with the optimizer state of $rowsWithState rows,")
      pages += Values.zeros(pageRows * statePerRow, weights.precision)
    }
    rowsWithState += 1
    rowsWithState
  }

  private def pageOf(place: Int): Values = pages(place / pageRows)
  private def offsetOf(place: Int): Int = place % pageRows * statePerRow
}

private object EmbeddingStore {

  /** The values of optimizer state that are allocated at a time. */
  private val PageValues: Int = 1 << 16

  /** The pages that go into one vector of a checkpoint. */
  private val PagesInAPart: Int = 64
}

package firesteel.train.rounds

import firesteel.nn.plan.Table
import firesteel.nn.runtime.UpdateRule
import firesteel.task.NetworkSpec
import firesteel.train.{Footprint, ResultSizes}

/**
 * Estimates the heap and the traffic of [[LocalSgd]], for `MemoryCheck` before training starts. All
 * sizes are in bytes.
 */
private[rounds] final class RoundFootprint(
    spec: NetworkSpec,
    rule: UpdateRule,
    roundPlan: RoundPlan,
    isCheckpointed: Boolean) {

  /** The optimizer's values for each weight: 2 for Adam, 1 for momentum, and otherwise 0. */
  private val slots: Int = rule.slots
  private val workers: Int = roundPlan.sizes.workers
  private val tables = spec.plan.trainedTables
  private val valueBytes: Long = spec.precision.bytes.toLong

  /**
   * The footprint, given how much of each embedding table is used.
   *
   * @param inFit the distinct rows of a table that the whole fit looks up
   * @param inRound the lookups that one worker makes in a table in one round
   */
  def apply(inFit: Table => Long, inRound: Table => Long): Footprint = {
    // The most distinct rows of a table that this many workers look up in one round.
    def read(byWorkers: Int)(table: Table): Long = inFit(table).min(byWorkers * inRound(table))
    def bytes(rows: Table => Long): Long = tables.map(table => rows(table) * rowBytes(table)).sum
    val tableFootprint = Footprint(
      driverBytes = tables.map(table => optimizerStateBytes(table, inFit(table))).sum,
      broadcastBytes = 0,
      results = ResultSizes(workers, 0, bytes(read(1)), bytes(read(workers))),
      idBytes = workers * tables.map(read(1)).sum * Integer.BYTES)
    if (roundPlan.inSlices) withSlices(tableFootprint) else withFullWeights(tableFootprint)
  }

  /** Adds the weights outside embedding tables, as [[FullWeightAveraging]] sends them. */
  private def withFullWeights(tableFootprint: Footprint): Footprint = {
    val weights = spec.plan.trained.length * valueBytes
    val replica = (1 + slots) * weights
    // With momentum on the averaged step, the driver keeps the next starting point as well.
    val lookAhead = if (workers > 1) weights else 0L
    tableFootprint.copy(
      driverBytes = tableFootprint.driverBytes + replica + lookAhead,
      broadcastBytes = replica,
      results = tableFootprint.results.copy(fixed = replica))
  }

  /** Adds the weights outside embedding tables, as [[SlicedDeltaAveraging]] sends them. */
  private def withSlices(tableFootprint: Footprint): Footprint = {
    val count = spec.plan.trained.length
    val layout = new SliceLayout(count, workers, rule)
    // A checkpoint copies the weights, their look-ahead offsets and the optimizer state as floats.
    // The offsets themselves take 2 bytes each.
    val snapshot = if (isCheckpointed) 12L * count else 0L
    // What reaches the driver: all workers' weight changes, or their mean if tasks average them.
    val merged = if (layout.merges == 0) layout.unmergedBytes else layout.deltaBytes
    // The shuffle's output streams keep a worker's whole delta in memory until its task ends.
    val deltas = layout.deltaBytes.max(layout.unmergedBytes / layout.merges.max(1))
    tableFootprint.copy(
      driverBytes = tableFootprint.driverBytes + layout.startBytes + 2L * count + snapshot,
      taskBytes = deltas,
      slices = Some(Footprint.SliceTraffic(
        layout.startBytes,
        merged,
        // The results of four averaging tasks are assumed to arrive at once.
        merged.min(4 * SliceLayout.ArrivingBytes),
        layout.keptArrays)))
  }

  /** One row of an embedding table as it travels, with its optimizer state. */
  private def rowBytes(table: Table): Long =
    (1 + slots) * valueBytes * table.width + AveragedEmbeddingRows.OverheadBytesPerRow

  /** The optimizer state that an [[EmbeddingStore]] keeps, and its copy in a checkpoint. */
  private def optimizerStateBytes(table: Table, rows: Long): Long =
    if (slots == 0) 0L
    else {
      val stateBytes = rows * slots * valueBytes * table.width
      // A checkpoint also lists each row's id, for which 16 bytes are allowed.
      val snapshot = if (isCheckpointed) stateBytes + 16 * rows else 0L
      // The store's index has an Int for every row of the table, trained or not.
      Integer.BYTES.toLong * table.count + stateBytes + snapshot
    }
}

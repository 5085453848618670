package firesteel.train.rounds

import firesteel.nn.plan.Table
import firesteel.nn.runtime.UpdateRule
import firesteel.task.NetworkSpec
import firesteel.train.{Footprint, ResultSizes}

/** What training in rounds holds and moves. */
private[rounds] final class RoundFootprint(
    spec: NetworkSpec,
    rule: UpdateRule,
    division: Division,
    isCheckpointed: Boolean) {
  private val slots: Int = rule.slots
  private val workers: Int = division.sizes.workers
  private val tables = spec.plan.trainedTables
  private val valueBytes: Long = spec.precision.bytes.toLong

  /**
   * @param inFit the rows of a table that the whole fit reads
   * @param inRound the ids for it that a worker has in one round
   */
  def apply(inFit: Table => Long, inRound: Table => Long): Footprint = {
    def read(byWorkers: Int)(table: Table): Long = inFit(table).min(byWorkers * inRound(table))
    def bytes(rows: Table => Long): Long = tables.map(table => rows(table) * rowBytes(table)).sum
    val ofTables = Footprint(
      held = tables.map(table => remembered(table, inFit(table))).sum,
      shipped = 0,
      results = ResultSizes(workers, 0, bytes(read(1)), bytes(read(workers))),
      idBytes = workers * tables.map(read(1)).sum * Integer.BYTES)
    if (division.inSlices) withSlices(ofTables) else withReplicas(ofTables)
  }

  private def withReplicas(ofTables: Footprint): Footprint = {
    val weights = spec.plan.trained.length * valueBytes
    val replica = (1 + slots) * weights
    val lookAhead = if (workers > 1) weights else 0L
    ofTables.copy(
      held = ofTables.held + replica + lookAhead,
      shipped = replica,
      results = ofTables.results.copy(fixed = replica))
  }

  private def withSlices(ofTables: Footprint): Footprint = {
    val count = spec.plan.trained.length
    val layout = new SliceLayout(count, workers, rule)
    val snapshot = if (isCheckpointed) 12L * count else 0L
    val merged = if (layout.merges == 0) layout.unmergedBytes else layout.changeBytes
    // The shuffle's streams hold on to all of a worker's change until its task ends.
    val changes = layout.changeBytes.max(layout.unmergedBytes / layout.merges.max(1))
    ofTables.copy(
      held = ofTables.held + layout.startBytes + 2L * count + snapshot,
      inTask = changes,
      slices = Some(Footprint.Slices(
        layout.startBytes,
        merged,
        merged.min(4 * SliceLayout.ArrivingBytes),
        layout.keptArrays)))
  }

  private def rowBytes(table: Table): Long =
    (1 + slots) * valueBytes * table.width + RowOutcome.BytesBesideARow

  /** By a [[TableStore]], and by its snapshot. */
  private def remembered(table: Table, rows: Long): Long =
    if (slots == 0) 0L
    else {
      val memory = rows * slots * valueBytes * table.width
      val snapshot = if (isCheckpointed) memory + 16 * rows else 0L
      Integer.BYTES.toLong * table.count + memory + snapshot
    }
}

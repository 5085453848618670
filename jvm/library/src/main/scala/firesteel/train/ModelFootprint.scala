package firesteel.train

import firesteel.nn.Precision
import firesteel.nn.plan.Table
import firesteel.task.NetworkSpec

/**
 * What the trainer holds, whatever the solver.
 *
 * @param initial the precision that the first dense weights come in
 * @param keepsBest whether validation keeps a copy of what is trained
 */
private[train] final class ModelFootprint(
    spec: NetworkSpec,
    initial: Precision,
    trains: Boolean,
    keepsBest: Boolean) {
  private val plan = spec.plan
  private val dense: Long = plan.weightCount.toLong
  private val valueBytes: Long = spec.precision.bytes.toLong
  private val atStart: Long = dense * initial.bytes + bytesOf(plan.graph.tables)

  val weights: Long = dense + plan.graph.tables.map(_.length.toLong).sum

  /** `scored` gives the rows of a table that go to each job which only scores. */
  def around(solver: Footprint, scored: Table => Long): Footprint = {
    val frozen = plan.frozen.length * valueBytes
    val packed = if (frozen > 0) frozen + plan.trained.length.toLong * initial.bytes else 0L
    // The next best tables are copied before the last are dropped.
    val bestBytes =
      if (solver.slices.isEmpty) 8L else 13L // Those of slices are joined, and broadcast whole.
    val best =
      if (keepsBest) bestBytes * plan.trained.length + 2 * bytesOf(plan.trainedTables) else 0L
    val rows = plan.trainedTables.map(table => scored(table) * (table.width * valueBytes + 4)).sum
    val scattered = plan.trained.parts.length > 1 || plan.frozen.parts.length > 1
    solver.copy(
      held = solver.held + atStart - freed(solver) + packed + best + rows,
      shipped = solver.shipped + frozen + bytesOf(plan.graph.tables.filter(_.frozen)) + rows,
      inTask = solver.inTask + (if (scattered) 8 * dense else 0L))
  }

  /** While the first weights are made, or the model is put together and broadcast. */
  def outsideTraining(solver: Footprint, heap: HeapLayout): Long = if (freed(solver) > 0)
    atStart + 8 * dense
  else {
    val copies = if (trains || initial.bytes != valueBytes) 12 * dense else 0L
    atStart + copies + heap.inPieces(weights * valueBytes)
  }

  private def freed(solver: Footprint): Long =
    if (solver.slices.nonEmpty && plan.frozen.length == 0 && initial.bytes == valueBytes)
      dense * initial.bytes
    else 0L

  private def bytesOf(tables: Seq[Table]): Long = tables.map(_.length * valueBytes).sum
}

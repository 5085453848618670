package firesteel.train

import firesteel.nn.Precision
import firesteel.nn.plan.Table
import firesteel.task.NetworkSpec

/**
 * Estimates, for [[MemoryCheck]], the heap that the trainer needs for the model itself, whatever
 * the solver is. The dense weights are all those outside embedding tables.
 *
 * @param initial the precision of the initial dense weights
 * @param trains false if the fit only evaluates the initial weights
 * @param keepsBest whether early stopping keeps a copy of the best weights
 */
private[train] final class ModelFootprint(
    spec: NetworkSpec,
    initial: Precision,
    trains: Boolean,
    keepsBest: Boolean) {
  private val plan = spec.plan
  private val dense: Long = plan.weightCount.toLong
  private val valueBytes: Long = spec.precision.bytes.toLong
  private val initialBytes: Long = dense * initial.bytes + bytesOf(plan.graph.tables)

  val weights: Long = dense + plan.graph.tables.map(_.length.toLong).sum

  /**
   * Adds the model's memory to a solver's footprint. `scored` gives the number of an embedding
   * table's rows that each validation job needs.
   */
  def addTo(solver: Footprint, scored: Table => Long): Footprint = {
    val frozen = plan.frozen.length * valueBytes
    val packed = if (frozen > 0) frozen + plan.trained.length.toLong * initial.bytes else 0L
    // These are bytes for each weight of the best copy. Weights that are sent in slices cost more,
    // because they are joined into one array and broadcast whole. Tables count twice, because a new
    // best copy is made before the old one is dropped.
    val bestBytes =
      if (solver.slices.isEmpty) 8L else 13L
    val best =
      if (keepsBest) bestBytes * plan.trained.length + 2 * bytesOf(plan.trainedTables) else 0L
    // Each embedding row travels with its id, of 4 bytes.
    val rows = plan.trainedTables.map(table => scored(table) * (table.width * valueBytes + 4)).sum
    val scattered = plan.trained.parts.length > 1 || plan.frozen.parts.length > 1
    solver.copy(
      driverBytes = solver.driverBytes + initialBytes - freed(solver) + packed + best + rows,
      broadcastBytes =
        solver.broadcastBytes + frozen + bytesOf(plan.graph.tables.filter(_.frozen)) + rows,
      taskBytes = solver.taskBytes + (if (scattered) 8 * dense else 0L))
  }

  /**
   * The peak before and after training: while the initial weights are created, and while the
   * finished model is assembled and broadcast.
   */
  def outsideTraining(solver: Footprint, heap: HeapLayout): Long = if (freed(solver) > 0)
    initialBytes + 8 * dense
  else {
    val copies = if (trains || initial.bytes != valueBytes) 12 * dense else 0L
    initialBytes + copies + heap.broadcastSize(weights * valueBytes)
  }

  /** The bytes of initial weights that the solver releases once it has cut them into slices. */
  private def freed(solver: Footprint): Long =
    if (solver.slices.nonEmpty && plan.frozen.length == 0 && initial.bytes == valueBytes)
      dense * initial.bytes
    else 0L

  private def bytesOf(tables: Seq[Table]): Long = tables.map(_.length * valueBytes).sum
}

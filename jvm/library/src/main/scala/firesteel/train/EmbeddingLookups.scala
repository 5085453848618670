package firesteel.train

import java.util.BitSet

import firesteel.data.LabelledBlock
import firesteel.nn.plan.Plan

/**
 * Finds which rows of the trained embedding tables some batches of data look up, so that only those
 * rows need to be sent to a task.
 */
private[firesteel] object EmbeddingLookups {

  /** For each trained table, the ids that are looked up, in ascending order. */
  type Ids = IndexedSeq[Array[Int]]

  def by(blocks: Iterator[LabelledBlock], plan: Plan): Ids = {
    val positions = plan.trainedTables.map(table => plan.graph.inputPosition(table.input))
    val seen = positions.distinct.map(_ -> new BitSet).toMap
    for (block <- blocks; (position, set) <- seen) mark(set, block.ids(position))
    val ids = seen.map { case (position, set) => position -> set.stream.toArray }
    positions.map(ids)
  }

  def union(all: Seq[Ids]): Ids = all.head.indices.map { table =>
    val set = new BitSet
    for (ids <- all) mark(set, ids(table))
    set.stream.toArray
  }

  private def mark(set: BitSet, ids: Array[Int]): Unit = for (at <- ids.indices) set.set(ids(at))
}

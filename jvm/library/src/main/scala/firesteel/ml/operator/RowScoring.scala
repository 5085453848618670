package firesteel.ml.operator

import org.apache.spark.rdd.FiresteelInputFile
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.types.StructType

import firesteel.data.Blocks

/**
 * The row-based path of [[ScoringExec]]. It buffers rows in a [[RowArena]] until a block is full,
 * scores the block, and returns the same rows with the new columns appended.
 *
 * @param added the new columns, bound to a row that has the input's columns, then the new ones, and
 *   then the scores
 */
private[operator] final class RowScoring(
    scorer: PartitionScorer,
    schema: StructType,
    added: Seq[Expression]) {
  import RowScoring.Waiting

  private lazy val toBytes = UnsafeProjection.create(schema)
  private lazy val addedOf = scorer.projectionOf(added)
  private val scoresRow = new GenericInternalRow(1)
  private val withScores = new JoinedRow().withRight(scoresRow)
  private val arena = new RowArena(schema.map(_.dataType).toVector, added.map(_.dataType).toVector)
  private var file = FiresteelInputFile.current

  def apply(rows: Iterator[InternalRow]): Iterator[InternalRow] = {
    val groups = Blocks.group(rows.map(buffer), scorer.plan, training = false)(
      _.heapBytes,
      blocks = () => scorer.blocksAtOnce())
    scorer.closedAfter(groups.flatMap(scored))
  }

  private def buffer(row: InternalRow): Waiting = {
    file = file.latest
    val bytes = row match {
      case ready: UnsafeRow => ready
      case _ => toBytes(row)
    }
    new Waiting(arena.copyOf(bytes), file)
  }

  /**
   * The scan may have moved on to a later file while the block filled. So each row restores its own
   * file as it is returned, which keeps `input_file_name()` right.
   */
  private def scored(group: IndexedSeq[Waiting]): Iterator[InternalRow] = {
    val scanned = FiresteelInputFile.current
    var scores = Array.empty[Array[Byte]]
    var firstScored = 0
    val rows = group.indices.iterator.map { index =>
      if (index == firstScored + scores.length) {
        scores = scorer.score(group.length - index, offset => group(index + offset).row)
        firstScored = index
      }
      val waiting = group(index)
      waiting.file.restore()
      scoresRow.update(0, scores(index - firstScored))
      arena.completed(waiting.row, addedOf(withScores.withLeft(waiting.row)))
    }
    rows ++ {
      scanned.restore()
      arena.reuse()
      Iterator.empty
    }
  }
}

private object RowScoring {

  /** A buffered row, and the file that it was read from. */
  private final class Waiting(val row: UnsafeRow, val file: FiresteelInputFile) {
    def heapBytes: Long = row.getSizeInBytes.toLong
  }
}

package firesteel.ml.operator

import org.apache.spark.rdd.FiresteelInputFile
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.types.StructType

import firesteel.data.Blocks

/**
 * Appends columns to rows. A row waits for its block as bytes, and leaves as those bytes.
 *
 * @param added bound to a row's columns and the added ones, followed by its scores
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
    val groups = Blocks.group(rows.map(held), scorer.plan, training = false)(_.heapBytes)
    scorer.closedAfter(groups.flatMap(scored))
  }

  private def held(row: InternalRow): Waiting = {
    file = file.latest
    val bytes = row match {
      case ready: UnsafeRow => ready
      case _ => toBytes(row)
    }
    new Waiting(arena.copyOf(bytes), file)
  }

  /** The scan has gone on to later files, so each row brings its own back while it is read. */
  private def scored(group: IndexedSeq[Waiting]): Iterator[InternalRow] = {
    val scanned = FiresteelInputFile.current
    var scores = Array.empty[Array[Byte]]
    var firstScored = 0
    val rows = group.indices.iterator.map { index =>
      if (index == firstScored + scores.length) {
        scores = scorer.score(group.length - index, offset => group(index + offset).row)
        firstScored = index
      }
      val own = group(index)
      own.file.restore()
      scoresRow.update(0, scores(index - firstScored))
      arena.completed(own.row, addedOf(withScores.withLeft(own.row)))
    }
    rows ++ {
      scanned.restore()
      arena.reuse()
      Iterator.empty
    }
  }
}

private object RowScoring {
  private final class Waiting(val row: UnsafeRow, val file: FiresteelInputFile) {
    def heapBytes: Long = row.getSizeInBytes.toLong
  }
}

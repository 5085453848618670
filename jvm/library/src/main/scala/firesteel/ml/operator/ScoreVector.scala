package firesteel.ml.operator

import org.apache.spark.sql.execution.vectorized.ConstantColumnVector
import org.apache.spark.sql.types.BinaryType
import org.apache.spark.sql.vectorized.{ColumnVector, ColumnarBatch}

/**
 * The columnar path of [[ScoringExec]]: a column with the scores of a batch's rows. The network
 * takes the batch in blocks of consecutive rows. A block is scored when one of its rows is first
 * read, so only a block for each thread is held, and a limit stops the work early. The parent class
 * is there only to supply the getters of other types.
 */
private[operator] final class ScoreVector(batch: ColumnarBatch, scorer: PartitionScorer)
    extends ConstantColumnVector(batch.numRows, BinaryType) {
  private var first: Int = 0
  private var block: Array[Array[Byte]] = Array.empty

  override def isNullAt(row: Int): Boolean = getBinary(row) == null

  override def getBinary(row: Int): Array[Byte] = {
    if (row < first || row >= first + block.length) {
      val rows = (scorer.blockRows * scorer.blocksAtOnce()).min(batch.numRows - row)
      block = scorer.score(rows, index => batch.getRow(row + index))
      first = row
    }
    block(row - first)
  }
}

private[operator] object ScoreVector {

  /**
   * The batch's first `width` columns, and then the scores. A source may have added further columns
   * of its own, which are dropped.
   */
  def appended(batch: ColumnarBatch, width: Int, scorer: PartitionScorer): ColumnarBatch = {
    val columns = Array.tabulate[ColumnVector](width)(batch.column)
    new ColumnarBatch(columns :+ new ScoreVector(batch, scorer), batch.numRows)
  }
}

package firesteel.ml.scoring

import scala.collection.mutable

import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.UnsafeRow

import firesteel.data.{Blocks, Content}

/**
 * Scores a task's rows, but each text or image only once while it is in the `window`. A repeat gets
 * the scores of its first row, which are the bits that it would get itself, since a result never
 * depends on the block. Rows of numbers pass straight through.
 *
 * @param positions where the network's input columns are in the rows
 */
private[firesteel] final class DistinctScorer private[scoring] (
    job: ScoringJob,
    positions: Array[Int],
    networks: NetworkReplicas,
    window: RecentScores) {
  private val skipped = new SkippedRows(job.skipped)

  /** A user's own layer may keep state or draw random numbers, so it must see every row. */
  private val isRepeatable: Boolean = !job.spec.hasUserLayers
  private var repeats: Long = 0

  /** How many rows so far got the scores of an earlier one. */
  def repeatedRows: Long = repeats

  /** How many blocks of rows the next call of `score` should bring, at most. */
  def blocksAtOnce(): Int = networks.blocksAtOnce()

  /**
   * Scores up to `rows` rows, from the first on. Each gives its [[ScoreBytes]], or null if it is
   * invalid and `handleInvalid` skips it. It may stop early if the inputs or the outputs are large,
   * but always scores at least one row.
   *
   * @param row gives a row by its index, and may reuse one object. If the job `hasCostlyInputs`,
   *   the rows are copied, so they should have no other columns
   */
  def score(rows: Int, row: Int => InternalRow): Array[Array[Byte]] =
    skipped.marked(
      if (job.hasCostlyInputs) scoreDistinct(copiesOf(rows, row)) else networks.score(rows, row))

  def close(): Unit = {
    window.clear()
    networks.close()
    skipped.log()
  }

  /** Copies rows until they fill a block's share of the heap. Other threads can read the copies. */
  private def copiesOf(rows: Int, row: Int => InternalRow): IndexedSeq[InternalRow] = {
    val copies = mutable.ArrayBuffer.empty[InternalRow]
    var bytes = 0L
    while (copies.length < rows && bytes < Blocks.MaxHeapBytes) {
      copies += row(copies.length).copy()
      copies.last match {
        case copy: UnsafeRow => bytes += copy.getSizeInBytes
        case _ => // Only a row that is scored alone has another form.
      }
    }
    copies.toVector
  }

  private def scoreDistinct(rows: IndexedSeq[InternalRow]): Array[Array[Byte]] = {
    val results = new Array[Array[Byte]](rows.length)
    def scoreAt(indices: IndexedSeq[Int]): Unit =
      if (indices.nonEmpty) {
        val scored = networks.score(indices.length, at => rows(indices(at)))
        for (at <- indices.indices) results(indices(at)) = scored(at)
      }

    val contents = rows.map(row => if (isRepeatable) job.inputs.content(row, positions) else None)
    // These rows have a map of their own, because adding to the window may evict what they need.
    val known = mutable.Map.empty[Content, KnownScores]
    for (content <- contents.flatten; scores <- window.get(content)) known(content) = scores

    val seen = mutable.Set.empty[Content]
    val (firsts, others) = rows.indices.partition { index =>
      contents(index).exists(content => !known.contains(content) && seen.add(content))
    }
    scoreAt(firsts)
    for (index <- firsts if ScoreBytes.isScored(results(index)); content <- contents(index)) {
      known(content) = new KnownScores(results(index))
      window.add(content, known(content))
    }

    // A repeat of an invalid row is read again, so that its error has its own file's name.
    val (repeated, rest) = others.partition(contents(_).exists(known.contains))
    for (index <- repeated) results(index) = reuse(known(contents(index).get), rows(index))
    scoreAt(rest)
    results
  }

  private def reuse(scores: KnownScores, row: InternalRow): Array[Byte] = {
    val count = scores.repeatCounter.getOrElse(job.inputs.repeatCounter(row, positions))
    scores.repeatCounter = Some(count)
    count()
    repeats += 1
    scores.bytes
  }
}

package firesteel.tabular.statistics

import org.apache.spark.sql.functions._
import org.apache.spark.sql.{Column, Dataset, Row}

/**
 * The terms of a text column, and how strongly each one points to each outcome of the label.
 *
 * @param terms the most frequent first
 * @param scores `width` scores for each term in turn
 * @param outOfFold for each fold, the scores as the rows of all other folds give them
 */
private[firesteel] final case class CountedTerms(
    terms: IndexedSeq[ValueCount],
    width: Int,
    scores: Array[Float],
    outOfFold: IndexedSeq[Array[Float]])

/**
 * Counts the terms of text columns by the label's outcome, and scores them as naive Bayes does: by
 * the logarithm of how much more often a term comes with an outcome than chance would have it.
 *
 * A network that learned a vector for every rare term would know its rows by heart long before it
 * had learned the other columns. Scores from counts need no training. Each training row reads those
 * that were counted without its fold, so the network sees how far they hold on new texts.
 *
 * A term is a word or a pair of words. An outcome is a class, or a range of a numeric label.
 *
 * @param foldOf gives a row's fold for a text column, or -1 for a row that must not be counted
 */
private[firesteel] final class Vocabulary(
    table: Dataset[_],
    label: TableColumn,
    labels: ColumnSurvey,
    foldOf: TableColumn => Column) {
  import Vocabulary._

  /** How many outcomes there are, and the numbers of those that a row has. */
  private val (width, outcomes): (Int, Column) = labels match {
    case classes: ClassSurvey if classes.counts.size <= MaxOutcomes =>
      val names = classes.counts.keys.toArray.sorted
      names.length -> array(array_position(lit(names), label.selected) - 1)
    case numbers: NumberSurvey =>
      // A target's outcomes are the ranges between its quartiles. A flag has only two.
      val cuts = numbers.buckets.take(MaxOutcomes / 2).zipWithIndex.map { case (all, at) =>
        val value = if (label.kind.isList) label.element(at) else label.selected
        val points = if (all.size <= 2) Seq(all.least) else Seq(0.25, 0.5, 0.75).map(all.quantile)
        points.distinct.map(cut => if (cut < all.greatest) value > cut else value >= cut)
      }
      // The targets' outcomes are numbered one after another, for as many targets as fit.
      val starts = cuts.scanLeft(0L)(_ + _.length + 1).takeWhile(_ <= MaxOutcomes)
      val each = starts.init.zip(cuts).map { case (start, passed) =>
        passed.foldLeft(lit(start))(_ + _.cast("long"))
      }
      starts.last.toInt -> array(each: _*)
    case _ =>
      // Many classes share the outcomes as in a Bloom filter: each has its own few of them.
      val hashes = (1 to 4).map(seed => pmod(xxhash64(label.selected, lit(seed)), lit(MaxOutcomes)))
      MaxOutcomes -> array_distinct(array(hashes: _*))
  }

  /** Counts the terms of `text` that are in at least `leastCount` rows. */
  def of(text: TableColumn, leastCount: Int): CountedTerms = {
    // Each fold has a cell for each outcome, and one more that counts its rows.
    val cells = transform(
      array_append(outcomes, width.toLong),
      (outcome: Column) => foldOf(text).cast("long") * (width + 1) + outcome)
    val counted = table
      .filter(foldOf(text) >= 0)
      // The table's own columns are dropped first, because one of them may be called "term".
      .select(array_append(text.selected, EveryRow).as("terms"), cells.as("cells"))
      .select(explode(col("terms")).as("term"), col("cells"))
      .filter(octet_length(col("term")) <= FrequentCategories.MaxBytes)
      .select(col("term"), explode(col("cells")).as("cell"))
      .groupBy("term", "cell")
      .count()
      .groupBy("term")
      .agg(
        sum(when(col("cell") % (width + 1) === width, col("count"))).as("rows"),
        collect_list(struct("cell", "count")))
      .filter(col("rows") >= leastCount)
      .orderBy(desc("rows"), asc("term"))
      .limit(1 + MaxScores / width.max(4))
    val found = collected(counted, width)
    // No term is more frequent than the one that every row has, and none sorts before it.
    val (everyRow, terms) = found.splitAt(1)
    def scores(leftOut: Int): Array[Float] =
      everyRow.toArray.flatMap(all => scored(terms.map(_._2), all._2, leftOut))
    val plain = scores(leftOut = -1)

    // All scores are multiplied by `unit`. If the terms of a text were independent, their mean
    // score would then have a variance of 1.
    val squares =
      plain.indices.map(at => terms(at / width)._1.count * math.pow(plain(at).toDouble, 2))
    val (uses, rows) = (terms.map(_._1.count).sum.toDouble, everyRow.map(_._1.count).sum.toDouble)
    val unit = if (squares.sum > 0) (uses * math.sqrt(width / rows / squares.sum)).toFloat else 1f
    val outOfFold = Vector.tabulate(FoldCount)(scores(_).map(_ * unit))
    CountedTerms(terms.map(_._1), width, plain.map(_ * unit), outOfFold)
  }

  /**
   * Scores each term for each outcome, without the counts of the fold `leftOut`. Each count gets
   * one more row, which shrinks the scores of rare terms towards 0.
   */
  private def scored(terms: Seq[Array[Long]], all: Array[Long], leftOut: Int): Array[Float] = {
    def total(cells: Array[Long], outcome: Int): Double = {
      var sum = 0.0
      for (fold <- 0 until FoldCount)
        if (fold != leftOut) sum += cells(fold * (width + 1) + outcome).toDouble
      sum
    }
    val shares = Array.tabulate(width)(total(all, _) / total(all, width).max(1))
    terms.toArray.flatMap { cells =>
      val rows = total(cells, width)
      Array.tabulate(width)(at =>
        math.log((total(cells, at) + 1) / (rows * shares(at) + 1)).toFloat)
    }
  }
}

private[firesteel] object Vocabulary {

  /** The number of folds whose rows each read scores that were counted without them. */
  val FoldCount: Int = 8

  /** The most outcomes, and so the most scores that a term has. */
  private val MaxOutcomes: Int = 32

  /** The limit on the scores of all terms of a column. The least frequent terms are left out. */
  private val MaxScores: Int = 1 << 19

  /** A term that is added to every text, so that the outcomes themselves are counted too. */
  private val EveryRow: String = ""

  /** Each term with the counts in all of its cells. */
  private def collected(terms: Dataset[Row], width: Int): IndexedSeq[(ValueCount, Array[Long])] =
    terms.rdd.map { term =>
      val cells = new Array[Long](FoldCount * (width + 1))
      for (cell <- term.getSeq[Row](2)) cells(cell.getLong(0).toInt) = cell.getLong(1)
      ValueCount(term.getString(0), term.getLong(1)) -> cells
    }.collect().toVector
}

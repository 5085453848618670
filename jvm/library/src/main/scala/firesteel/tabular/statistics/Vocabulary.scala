package firesteel.tabular.statistics

import org.apache.commons.math3.special.Gamma
import org.apache.spark.sql.functions._
import org.apache.spark.sql.{Column, Dataset, Row}

/**
 * Chooses the terms of a text column: the most frequent, and those that go with the label. With a
 * slot for every term, the network would learn its rows by heart before it had learned the other
 * columns.
 */
private[firesteel] final class Vocabulary(
    table: Dataset[_],
    label: TableColumn,
    labels: ColumnSurvey) {
  import Vocabulary._

  /** A row's class, or for each target its number and its quartile. */
  private val outcomes: Seq[Column] = labels match {
    case numbers: NumberSurvey =>
      numbers.buckets.take(MaxTargets).zipWithIndex.map { case (all, at) =>
        val value = if (label.kind.isList) label.element(at) else label.selected
        val cuts = Seq(0.25, 0.5, 0.75).map(all.quantile)
          .map(cut => if (cut < all.greatest) value > cut else value >= cut)
        concat(lit(s"$at:") +: cuts.map(_.cast("string")): _*)
      }
    case _ => Seq(label.selected)
  }

  /** The most frequent first. */
  def of(text: TableColumn, leastCount: Int): Seq[Counted] = {
    val counted = table
      .select(
        explode(array_append(text.selected, EveryRow)).as("term"),
        array(outcomes: _*).as("all"))
      .filter(octet_length(col("term")) <= FrequentCategories.MaxBytes)
      .select(col("term"), explode(col("all")).as("outcome"))
      .groupBy("term", "outcome")
      .count()
      .groupBy("term")
      .agg(sum("count").as("total"), sort_array(collect_list(struct("outcome", "count"))))
      .filter(col("total") >= leastCount * outcomes.length)
      .orderBy(desc("total"), asc("term"))
      .limit(MaxCandidates)
    val found = counted.rdd.collect().toVector
    // No term is more frequent than that of every row, and none sorts before it.
    found.headOption.toSeq.flatMap { whole =>
      val terms = found.tail
      val usual = countsOf(whole).toMap
      val chances = terms.map(term => pValue(countsOf(term), usual))
      val limit = discoveryLimit(chances)
      val free = whole.getLong(1) / outcomes.length / RowsForATerm
      val kept = terms.indices.filter(at => at < free.max(LeastFree) || chances(at) <= limit)
      kept.take(MaxTerms).map(terms).map(term => Counted(term.getString(0), term.getLong(1)))
    }
  }

  private def countsOf(term: Row): Seq[(String, Double)] =
    term.getSeq[Row](2).toVector.map(pair => pair.getString(0) -> pair.getLong(1).toDouble)

  /** By the G-test of independence. */
  private def pValue(counts: Seq[(String, Double)], usual: Map[String, Double]): Double = {
    val share = counts.map(_._2).sum / usual.values.sum
    val halfG = counts.map { case (outcome, count) =>
      count * math.log(count / (share * usual(outcome)))
    }.sum
    val freedom = usual.size - outcomes.length
    if (freedom < 1) 1 else Gamma.regularizedGammaQ(freedom / 2.0, halfG.max(0))
  }
}

private object Vocabulary {
  private val MaxTerms: Int = 1 << 15
  private val MaxCandidates: Int = 1 << 17
  private val MaxTargets: Int = 8

  /** A term that every text has, by which the outcomes themselves are counted. */
  private val EveryRow: String = ""

  /** The most frequent terms are kept untested, since they may matter only together. */
  private val RowsForATerm: Long = 100
  private val LeastFree: Long = 16

  /** The share of the other terms that may be there by chance. */
  private val FalseDiscoveries: Double = 0.2

  /** The greatest p-value that Benjamini and Hochberg's procedure accepts. */
  private def discoveryLimit(chances: Seq[Double]): Double = {
    val sorted = chances.toArray
    java.util.Arrays.sort(sorted)
    sorted.indices.reverse
      .find(at => sorted(at) <= FalseDiscoveries * (at + 1) / sorted.length)
      .fold(-1.0)(sorted(_))
  }
}

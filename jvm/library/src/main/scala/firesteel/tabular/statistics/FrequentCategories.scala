package firesteel.tabular.statistics

import org.apache.spark.sql.functions._
import org.apache.spark.sql.{Column, Dataset}

/** A category, or null, and how often it occurs. */
private[firesteel] final case class ValueCount(value: String, count: Long)

/**
 * Finds each column's frequent categories, in the second pass over a table. Spark's aggregation
 * spills to disk and ties are broken by value, so the result is exact for any size and any
 * partitioning.
 */
private[firesteel] object FrequentCategories {

  /** The limit on the categories of all columns together. Less frequent ones count as rare. */
  val MaxCategories: Int = 1 << 20

  /** A longer string is taken for a text, and counts as rare. */
  val MaxBytes: Int = 1000

  /** Each column's categories that occur at least `leastCount` times, the most frequent first. */
  def of(
      table: Dataset[_],
      columns: IndexedSeq[TableColumn],
      leastCount: Int,
      limit: Int = MaxCategories): IndexedSeq[Seq[ValueCount]] =
    if (columns.isEmpty) Vector.empty
    else {
      // Every value becomes a row of its column's index and itself, so one aggregation counts all.
      val (lists, singles) = columns.indices.partition(columns(_).kind.isList)
      val ofSingles = singles.map(at => entry(at, columns(at).selected))
      val ofLists = lists.map { at =>
        val values = coalesce(columns(at).selected, array(lit(null).cast("string")))
        transform(values, (value: Column) => entry(at, value))
      }
      val entries = if (singles.isEmpty) ofLists else array(ofSingles: _*) +: ofLists
      val counted = table
        .select(inline(concat(entries: _*)))
        .filter(col("value").isNull || octet_length(col("value")) <= MaxBytes)
        .groupBy("place", "value")
        .count()
        .filter(col("count") >= leastCount)
        .orderBy(desc("count"), asc("place"), asc("value"))
        .limit(limit)
      // Collected as a frame, each partition would send the driver up to `limit` rows.
      val byColumn = counted.rdd.collect().toVector.groupBy(_.getInt(0))
      columns.indices.map { at =>
        byColumn.getOrElse(at, Vector.empty).map(row =>
          ValueCount(row.getString(1), row.getLong(2)))
      }
    }

  /** A `value`, tagged with the index of its column. */
  private def entry(place: Int, value: Column): Column =
    struct(lit(place).as("place"), value.as("value"))
}

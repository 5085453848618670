package firesteel.tabular.statistics

import java.util.Arrays

import scala.collection.mutable

import org.apache.spark.TaskContext
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.functions.{lit, xxhash64}
import org.apache.spark.sql.{Column, Dataset}

import firesteel.Cancellation
import firesteel.task.KryoSafe

/**
 * The first pass over a table. It gathers each column's statistics and a random sample of the rows.
 * A row without a label is counted, and plays no other part.
 *
 * @param hasGroups whether the sample also records each row's value in the `groupCol`
 * @param sampledRows the most rows in the sample, if that is not to follow from the table's width
 */
private[firesteel] final class TableSurvey private (
    val label: ColumnSurvey,
    val columns: IndexedSeq[ColumnSurvey],
    hasGroups: Boolean,
    sampledRows: Option[Int])
    extends Serializable {
  import TableSurvey._

  private val surveys: Array[ColumnSurvey] = (label +: columns).toArray

  /** Where each survey's part of a row's digest starts. */
  private val digestStarts: Array[Int] = surveys.scanLeft(0)(_ + _.digestSize)

  /**
   * The current row, with each cell reduced to doubles as [[ColumnSurvey]] describes, and then its
   * group if it has one.
   */
  private val digest: Array[Double] = new Array(digestStarts.last + (if (hasGroups) 1 else 0))
  private val digests: DistinctSample[Array[Double]] =
    new DistinctSample(sampledRows.getOrElse {
      (SampledValues / digest.length).max(MinSampledRows).min(MaxSampledRows)
    })

  private val rowsByPartition = mutable.LongMap.empty[Long]
  private var labelled: Long = 0
  private var unlabelled: Long = 0

  /** How many histograms the columns have that `countNumbers` has seen for the current row. */
  private var numbers: Int = 0

  def rows: Long = labelled
  def rowsWithoutLabel: Long = unlabelled

  /** The index of each partition's first row, counting those without a label too. */
  def partitionStarts: Array[Long] = {
    val partitions = rowsByPartition.keys.foldLeft(0L)(_ max _)
    (0L to partitions).scanLeft(0L)(_ + rowsByPartition.getOrElse(_, 0L)).toArray
  }

  /** The sampled rows. `inputs` must be the columns that were surveyed. */
  def sample(inputs: IndexedSeq[TableColumn]): RowSample =
    RowSample(digests, surveys.toVector.zip(digestStarts), inputs)

  /** The sampled rows, grouped by the `groupCol` if that is set. */
  def sampledGroups: Option[RowGroups] =
    if (hasGroups) Some(RowGroups.of(digests.items.map(_.value.last).toArray)) else None

  /** `row` holds the label, the cells, whether it is a validation row, and any group's hash. */
  private def add(row: InternalRow): Unit = {
    val partition = TaskContext.getPartitionId().toLong
    rowsByPartition(partition) = rowsByPartition.getOrElse(partition, 0L) + 1
    if (!hasLabel(row)) unlabelled += 1
    else {
      labelled += 1
      Arrays.fill(digest, Double.NaN)
      numbers = 0
      var at = 0
      while (at < surveys.length) {
        surveys(at).add(row, at, digest, digestStarts(at))
        countNumbers(at)
        at += 1
      }
      if (hasGroups) digest(digestStarts.last) = ColumnSurvey.digestOf(row.getLong(at + 1))
      if (!row.getBoolean(at)) digests.add(ColumnSurvey.hashOf(digest))(digest.clone())
    }
  }

  /** Merges the survey of other partitions into this one. */
  private def addAll(other: TableSurvey): Unit = {
    labelled += other.labelled
    unlabelled += other.unlabelled
    rowsByPartition ++= other.rowsByPartition
    digests.addAll(other.digests)
    numbers = 0
    for (at <- surveys.indices) {
      surveys(at).addAll(other.surveys(at))
      countNumbers(at)
    }
  }

  /**
   * Checks the limit after each column, so that a table is refused before its histograms fill the
   * heap.
   */
  private def countNumbers(position: Int): Unit = surveys(position) match {
    case survey: NumberSurvey if position > 0 =>
      numbers += survey.size
      require(
        numbers <= MaxNumbers,
        s"A row has more than $MaxNumbers numbers in all its columns together, which is a " +
          "table's limit. Name fewer columns in inputCols, or use NetworkClassifier or " +
          "NetworkRegressor, which take wide and sparse vectors.")
    case _ =>
  }

  /** Whether the row's label is present and, if it is numeric, finite throughout. */
  private def hasLabel(row: InternalRow): Boolean = !row.isNullAt(0) && (label match {
    case numbers: NumberSurvey => numbers.reader(row, 0).forall(java.lang.Double.isFinite)
    case _ => true
  })
}

private[firesteel] object TableSurvey {

  /** The limit on the numbers in one row, each of which needs a histogram. */
  val MaxNumbers: Int = 1 << 14

  /** The most buckets in one number's histogram. `AllBuckets` limits all histograms together. */
  private val Capacity: Int = 2048
  private val AllBuckets: Int = 1 << 20

  /** The sample holds about this many doubles, so a wider table has fewer rows in it. */
  private val SampledValues: Int = 1 << 19
  private val MinSampledRows: Int = 256
  private val MaxSampledRows: Int = 1 << 14

  /** The sample holds the elements of this many list columns, and only the hashes of further ones. */
  private val SampledLists: Int = 8

  /** About how many partial surveys one task, or the driver, merges. */
  private val FanIn: Double = 16

  /**
   * Surveys a table. Rows that are `heldOut` stay out of the sample, because the label's trends are
   * fit to that.
   *
   * @param group the `groupCol`, which need not be among the `columns`
   */
  def of(
      table: Dataset[_],
      label: TableColumn,
      columns: Seq[TableColumn],
      heldOut: Column = lit(false),
      group: Option[Column] = None,
      sampledRows: Option[Int] = None): TableSurvey = {
    val numbers = columns.map(column => if (column.kind.isList) NumberSurvey.MaxEmbeddedList else 1)
    val capacity = (AllBuckets / numbers.sum.max(1)).max(128).min(Capacity)
    val sampledLists = (label +: columns).filter(_.kind == ColumnKind.NumberList).take(SampledLists)
    def survey(column: TableColumn, ofCategories: CategoryKind => ColumnSurvey): ColumnSurvey =
      column.kind match {
        case kind: CategoryKind => ofCategories(kind)
        case kind: NumberKind =>
          val reader = new NumbersReader(column.found.name, kind, column.found.dataType)
          new NumberSurvey(reader, kind.isList, capacity, sampledLists.contains(column))
      }
    val blank = new TableSurvey(
      survey(label, _ => new ClassSurvey),
      columns.map(survey(_, new CategorySurvey(_))).toVector,
      hasGroups = group.nonEmpty,
      sampledRows)

    val cells = (label +: columns).map(_.selected) ++ Seq(heldOut) ++ group.map(xxhash64(_))
    val rows = table.select(cells: _*).queryExecution.toRdd
    val depth = math.ceil(math.log(rows.getNumPartitions.max(2).toDouble) / math.log(FanIn)).toInt
    val merged = rows.treeAggregate(KryoSafe(blank))(
      (sum, row) => {
        Cancellation.check()
        KryoSafe.open(sum).add(row)
        sum
      },
      (sum, other) => {
        KryoSafe.open(sum).addAll(KryoSafe.open(other))
        sum
      },
      depth)
    KryoSafe.open(merged)
  }
}

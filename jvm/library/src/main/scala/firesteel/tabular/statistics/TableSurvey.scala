package firesteel.tabular

import org.apache.spark.sql.Dataset
import org.apache.spark.sql.catalyst.InternalRow

import firesteel.task.Parcel

/** The first pass over a table. A row without a label is counted, and plays no other part. */
private[firesteel] final class TableSurvey private (
    val label: ColumnSurvey,
    val columns: IndexedSeq[ColumnSurvey])
    extends Serializable {
  private var labelled: Long = 0
  private var unlabelled: Long = 0

  def rows: Long = labelled
  def rowsWithoutLabel: Long = unlabelled

  private def add(row: InternalRow): Unit =
    if (!hasLabel(row)) unlabelled += 1
    else {
      labelled += 1
      label.add(row, 0)
      var at = 0
      while (at < columns.length) {
        columns(at).add(row, at + 1)
        at += 1
      }
    }

  private def addAll(other: TableSurvey): Unit = {
    labelled += other.labelled
    unlabelled += other.unlabelled
    label.addAll(other.label)
    for ((own, theirs) <- columns.zip(other.columns)) own.addAll(theirs)
  }

  private def hasLabel(row: InternalRow): Boolean = !row.isNullAt(0) && (label match {
    case numbers: NumberSurvey => numbers.reader(row, 0).forall(java.lang.Double.isFinite)
    case _ => true
  })
}

private[firesteel] object TableSurvey {

  /** The buckets of one number, and of all that have so many. */
  private val Capacity: Int = 2048
  private val AllBuckets: Int = 1 << 20

  /** The surveys that one task, or the driver, merges. */
  private val FanIn: Double = 16

  def of(table: Dataset[_], label: TableColumn, columns: Seq[TableColumn]): TableSurvey = {
    val numbers = columns.map(own => if (own.kind.isList) NumberSurvey.MaxEmbeddedList else 1).sum
    val capacity = (AllBuckets / numbers.max(1)).max(128).min(Capacity)
    def survey(column: TableColumn, ofCategories: CategoryKind => ColumnSurvey): ColumnSurvey =
      column.kind match {
        case kind: CategoryKind => ofCategories(kind)
        case kind: NumberKind =>
          val reader = new NumbersReader(column.found.name, kind, column.found.dataType)
          new NumberSurvey(reader, capacity)
      }
    val blank = new TableSurvey(
      survey(label, _ => new ClassSurvey),
      columns.map(survey(_, new CategorySurvey(_))).toVector)

    val rows = table.select((label +: columns).map(_.selected): _*).queryExecution.toRdd
    val depth = math.ceil(math.log(rows.getNumPartitions.max(2).toDouble) / math.log(FanIn)).toInt
    val merged = rows.treeAggregate(Parcel(blank))(
      (own, row) => {
        Parcel.open(own).add(row)
        own
      },
      (own, other) => {
        Parcel.open(own).addAll(Parcel.open(other))
        own
      },
      depth)
    Parcel.open(merged)
  }
}

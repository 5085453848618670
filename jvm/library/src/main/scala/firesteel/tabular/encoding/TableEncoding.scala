package firesteel.tabular.encoding

import org.apache.spark.SparkContext
import org.apache.spark.ml.linalg.{Vector, Vectors}
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.functions.struct
import org.apache.spark.sql.types.StructType

import firesteel.data.{Columns, InputSources, InvalidRow, Reader, Source}
import firesteel.nn.Precision
import firesteel.nn.plan.Input
import firesteel.tabular.statistics.{ColumnKind, NumberKind, NumbersReader, TableColumn}
import firesteel.task.KryoSafeBroadcast

/**
 * How a table's row becomes the network's inputs. One input has every column's places and then
 * every column's plain values. Each column with an embedding table has an input of its own, and the
 * numbers that a trend follows share another. Columns that told nothing in training are left out.
 */
private[firesteel] final case class TableEncoding(columns: IndexedSeq[ColumnEncoding]) {
  import TableEncoding._

  val places: Int = columns.map(_.places).sum
  val plain: Int = columns.map(_.plain).sum
  val trended: Int = columns.map(_.trended).sum

  val tabled: IndexedSeq[CategoryEncoding] =
    columns.collect {
      case column: CategoryEncoding if column.hasTable => column
    }

  val entity: Option[CategoryEncoding] =
    tabled.find(_.isEntity)

  private val firstPlaces: Array[Int] = columns.scanLeft(0)(_ + _.places).toArray
  private val firstPlains: Array[Int] = columns.scanLeft(places)(_ + _.plain).toArray
  private val firstTrends: Array[Int] = columns.scanLeft(0)(_ + _.trended).toArray

  @transient
  private var shipped: (SparkContext, KryoSafeBroadcast[TableEncoding]) = _

  /** Where the values of the column at this index lie, by input. No positions mean all of it. */
  def spansOf(column: Int): Map[String, Seq[Int]] = {
    def span(firsts: Array[Int]): Seq[Int] = firsts(column) until firsts(column + 1)
    columns(column) match {
      case category: CategoryEncoding if category.hasTable =>
        Map(idsInput(tabled.indexWhere(_ eq category)) -> Nil)
      case _ =>
        val numbers = span(firstPlaces) ++ span(firstPlains)
        Map(NumbersInput -> numbers, TrendInput -> span(firstTrends)).filter(_._2.nonEmpty)
    }
  }

  /** It refuses a column that is missing, or of another kind than in training. */
  def find(schema: StructType): IndexedSeq[TableColumn] = columns.map { column =>
    val position = column match {
      case category: CategoryEncoding => category.position
      case _ => None
    }
    TableColumn(Columns.find(schema, column.name, "input column"), column.kind, position)
  }

  /** `precision` is what the values must fit in. */
  def sources(
      context: SparkContext,
      schema: StructType,
      inputs: Seq[Input],
      precision: Precision,
      countsUnseen: Boolean = false): InputSources = {
    val found = find(schema)
    val encoding = broadcast(context)
    val spans = columns.indices.map(spansOf)
    def counter(at: Int): Option[UnseenCategories] = columns(at).kind match {
      case _: NumberKind | ColumnKind.Prose => None
      case _ => if (countsUnseen) Some(new UnseenCategories(columns(at).name, context)) else None
    }
    val all = inputs.map { input =>
      val indices = columns.indices.filter(spans(_).contains(input.name)).toArray
      if (input.isIds) {
        Source(
          found(indices.head).selected,
          new SlotsReader(encoding, indices.head, counter(indices.head)))
      } else {
        val readers = indices.map(found).map {
          case TableColumn(column, kind: NumberKind, _) =>
            new NumbersReader(column.name, kind, column.dataType)
          case _ => null
        }
        val cells = struct(indices.toSeq.map(at => found(at).selected.as(s"cell$at")): _*)
        val row = new RowCells(indices, readers, indices.map(counter))
        Source(cells, new CellsReader(encoding, row, isTrend = input.name == TrendInput))
      }
    }
    new InputSources(inputs, all, precision, aligned = Nil)
  }

  private[tabular] def numbersOf(struct: InternalRow, cells: RowCells): Array[Double] = {
    val row = new Array[Double](places + plain)
    var cell = 0
    while (cell < cells.columns.length) {
      val at = cells.columns(cell)
      columns(at) match {
        case number: NumberEncoding =>
          number.write(cells.readers(cell)(struct, cell), row, firstPlaces(at), firstPlains(at))
        case category: CategoryEncoding =>
          category.write(category.slots(struct, cell, cells.unseen(cell)), row, firstPlains(at))
      }
      cell += 1
    }
    row
  }

  private[tabular] def trendOf(struct: InternalRow, cells: RowCells): Array[Double] = {
    val row = new Array[Double](trended)
    for (cell <- cells.columns.indices) {
      val at = cells.columns(cell)
      val number = columns(at).asInstanceOf[NumberEncoding]
      number.writeTrend(cells.readers(cell)(struct, cell), row, firstTrends(at))
    }
    row
  }

  /** A vocabulary may be large, so executors get it once for all of a model's jobs. */
  private def broadcast(context: SparkContext): KryoSafeBroadcast[TableEncoding] = synchronized {
    if (shipped == null || (shipped._1 ne context)) {
      shipped = context -> KryoSafeBroadcast.from(context, copy())
    }
    shipped._2
  }
}

private[firesteel] object TableEncoding {
  val NumbersInput: String = "numbers"
  val TrendInput: String = "trend"

  def idsInput(table: Int): String = s"ids$table"
}

/** The cells of a struct: each one's column, its reader or null for a category, and its counter. */
private final class RowCells(
    val columns: Array[Int],
    val readers: Array[NumbersReader],
    val unseen: Array[Option[UnseenCategories]])
    extends Serializable

private final class SlotsReader(
    shipped: KryoSafeBroadcast[TableEncoding],
    column: Int,
    unseen: Option[UnseenCategories])
    extends Reader {
  @transient
  private lazy val encoding = shipped.value.columns(column).asInstanceOf[CategoryEncoding]

  override def apply(row: InternalRow, position: Int): Vector =
    Vectors.dense(encoding.slots(row, position, unseen))
}

private final class CellsReader(shipped: KryoSafeBroadcast[TableEncoding], cells: RowCells, isTrend: Boolean)
    extends Reader {
  @transient
  private lazy val encoding = shipped.value

  /** The optimiser tries expressions on nulls. */
  override def apply(row: InternalRow, position: Int): Vector = {
    InvalidRow.unless(!row.isNullAt(position), "The row is null.")
    val struct = row.getStruct(position, cells.columns.length)
    Vectors.dense(if (isTrend) encoding.trendOf(struct, cells)
    else encoding.numbersOf(struct, cells))
  }
}

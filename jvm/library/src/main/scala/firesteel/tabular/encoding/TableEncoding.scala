package firesteel.tabular.encoding

import org.apache.spark.SparkContext
import org.apache.spark.ml.linalg.{Vector, Vectors}
import org.apache.spark.sql.Column
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.functions.{lit, struct}
import org.apache.spark.sql.types.StructType

import firesteel.data.{Columns, InputSources, InvalidRow, Reader, Source}
import firesteel.nn.Precision
import firesteel.nn.plan.Input
import firesteel.tabular.statistics.{NumberKind, NumbersReader, TableColumn}
import firesteel.task.KryoSafeBroadcast

/**
 * How a table's row becomes the network's inputs, of which there are three kinds:
 *
 *   - `numbers` has every column's places, and then every column's plain values.
 *   - `ids0`, `ids1` and so on each have the slots of one column that has an embedding.
 *   - `trend` has the numbers and the slots that a regressor's [[Trend]] reads.
 *
 * A place is a number's rank, a plain value is read as it is, and a slot is a category's index. See
 * [[ColumnEncoding]].
 *
 * A column may have several encodings. One that told nothing in training has none.
 */
private[firesteel] final case class TableEncoding(columns: IndexedSeq[ColumnEncoding]) {
  import TableEncoding._

  val places: Int = columns.map(_.places).sum
  val plain: Int = columns.map(_.plain).sum
  val trended: Int = columns.map(_.trended).sum

  /** The columns of categories that have an embedding table. */
  val tabled: IndexedSeq[CategoryEncoding] =
    columns.collect {
      case column: CategoryEncoding if column.hasTable => column
    }

  /** The column, such as a customer's id, whose known and new values go to separate ensembles. */
  val entity: Option[CategoryEncoding] =
    tabled.find(_.isEntity)

  /** Where each column's places start in their input. The next two say the same of its other values. */
  private val firstPlaces: Array[Int] = columns.scanLeft(0)(_ + _.places).toArray
  private val firstPlains: Array[Int] = columns.scanLeft(places)(_ + _.plain).toArray
  private val firstTrends: Array[Int] = columns.scanLeft(0)(_ + _.trended).toArray

  /** The broadcast of this encoding, with the context that it belongs to. */
  @transient
  private var shipped: (SparkContext, KryoSafeBroadcast[TableEncoding]) = _

  /**
   * For the encoding at this index, the positions of its values in each input. An empty list stands
   * for the whole input.
   */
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

  /**
   * Finds each encoding's column. It refuses one that is missing, or of another kind than in
   * training.
   */
  def find(schema: StructType): IndexedSeq[TableColumn] = columns.map { column =>
    val position = column match {
      case category: CategoryEncoding => category.position
      case _ => None
    }
    TableColumn(Columns.find(schema, column.name, "input column"), column.kind, position)
  }

  /** This encoding without the term scores that only training reads. */
  def forScoring: TableEncoding = TableEncoding(columns.map {
    case scores: TermScores => scores.copy(outOfFold = Vector.empty)
    case other => other
  })

  /**
   * The Spark columns and the readers that feed the network's `inputs`.
   *
   * @param precision the type that the values must fit in
   * @param countsUnseen whether to count the categories that have no slot
   * @param textFold in training, gives the fold whose out-of-fold term scores a row reads
   */
  def sources(
      context: SparkContext,
      schema: StructType,
      inputs: Seq[Input],
      precision: Precision,
      countsUnseen: Boolean = false,
      textFold: TableColumn => Column = _ => lit(-1)): InputSources = {
    val found = find(schema)
    val encoding = broadcast(context)
    val spans = columns.indices.map(spansOf)
    def counter(at: Int): Option[UnseenCategories] = columns(at) match {
      case category: CategoryEncoding
          if countsUnseen && !category.isProse && !category.isTrendOnly =>
        Some(new UnseenCategories(category.name, context))
      case _ => None
    }
    def cell(at: Int): Column = columns(at) match {
      case _: TermScores => struct(found(at).selected.as("terms"), textFold(found(at)).as("fold"))
      case _ => found(at).selected
    }
    // An input of ids reads one column. Any other reads a struct of all the cells that it needs.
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
        val cells = struct(indices.toSeq.map(at => cell(at).as(s"cell$at")): _*)
        val row = new RowCells(indices, readers, indices.map(counter))
        Source(cells, new CellsReader(encoding, row, isTrend = input.name == TrendInput))
      }
    }
    new InputSources(inputs, all, precision, aligned = Nil)
  }

  /** Builds one row's input `numbers` from the `struct` of its `cells`. */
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
        case scores: TermScores => scores.write(struct.getStruct(cell, 2), row, firstPlains(at))
      }
      cell += 1
    }
    row
  }

  /** Builds one row's trend input from the `struct` of its `cells`. */
  private[tabular] def trendOf(struct: InternalRow, cells: RowCells): Array[Double] = {
    val row = new Array[Double](trended)
    for (cell <- cells.columns.indices) {
      val at = cells.columns(cell)
      columns(at) match {
        case number: NumberEncoding =>
          number.writeTrend(cells.readers(cell)(struct, cell), row, firstTrends(at))
        case category: CategoryEncoding =>
          row(firstTrends(at)) = category.slots(struct, cell, unseen = None)(0)
        case _: TermScores =>
      }
    }
    row
  }

  /** A vocabulary may be large, so the executors get the encoding once for all of a model's jobs. */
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

/**
 * Describes the fields of the struct that feeds one input.
 *
 * @param columns the index of each field's encoding
 * @param readers the reader of each field of numbers, and null for other fields
 * @param unseen the counter of each field's unseen categories, if they are counted
 */
private final class RowCells(
    val columns: Array[Int],
    val readers: Array[NumbersReader],
    val unseen: Array[Option[UnseenCategories]])
    extends Serializable

/** Reads the input of one column that has an embedding. */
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

/** Reads the input `numbers` or, with `isTrend`, the trend input. */
private final class CellsReader(
    shipped: KryoSafeBroadcast[TableEncoding],
    cells: RowCells,
    isTrend: Boolean)
    extends Reader {
  @transient
  private lazy val encoding = shipped.value

  /** The struct is null only when Spark's optimiser tries the expression on nulls. */
  override def apply(row: InternalRow, position: Int): Vector = {
    InvalidRow.unless(!row.isNullAt(position), "The row is null.")
    val struct = row.getStruct(position, cells.columns.length)
    Vectors.dense(if (isTrend) encoding.trendOf(struct, cells)
    else encoding.numbersOf(struct, cells))
  }
}

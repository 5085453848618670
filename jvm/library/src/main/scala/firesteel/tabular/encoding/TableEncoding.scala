package firesteel.tabular

import org.apache.spark.SparkContext
import org.apache.spark.ml.linalg.{Vector, Vectors}
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.functions.struct
import org.apache.spark.sql.types.StructType

import firesteel.data.{Columns, InputSources, InvalidRow, Reader, Source}
import firesteel.nn.{Plan, Precision}
import firesteel.task.Shipped

/**
 * How a table's row becomes the network's inputs. One input has every column's places and then
 * every column's plain values. Each column with an embedding table has an input of its own. Columns
 * that told nothing in training are left out.
 */
private[firesteel] final case class TableEncoding(columns: IndexedSeq[ColumnEncoding]) {
  val places: Int = columns.map(_.places).sum
  val plain: Int = columns.map(_.plain).sum

  val tabled: IndexedSeq[CategoryEncoding] =
    columns.collect { case own: CategoryEncoding if own.hasTable => own }

  private val firstPlaces: Array[Int] = columns.scanLeft(0)(_ + _.places).toArray
  private val firstPlains: Array[Int] = columns.scanLeft(places)(_ + _.plain).toArray

  @transient
  private var shipped: (SparkContext, Shipped[TableEncoding]) = _

  /** The input that has the column at this index. */
  def inputOf(column: Int): String = columns(column) match {
    case own: CategoryEncoding if own.hasTable =>
      TableEncoding.idsInput(tabled.indexWhere(_ eq own))
    case _ => TableEncoding.NumbersInput
  }

  /** Where that column's values lie in the input of numbers. */
  def spanOf(column: Int): Seq[Int] =
    (firstPlaces(column) until firstPlaces(column + 1)) ++
      (firstPlains(column) until firstPlains(column + 1))

  /** It refuses a column that is missing, or of another kind than in training. */
  def find(schema: StructType): IndexedSeq[TableColumn] =
    columns.map(own => TableColumn(Columns.find(schema, own.name, "input column"), own.kind))

  def sources(
      context: SparkContext,
      schema: StructType,
      plan: Plan,
      precision: Precision): InputSources = {
    val found = find(schema)
    val encoding = broadcast(context)
    val byInput = columns.indices.groupBy(inputOf)
    val all = plan.inputs.map { input =>
      val own = byInput(input.name)
      if (input.isIds) Source(found(own.head).selected, new SlotsReader(encoding, own.head))
      else {
        val readers = own.map(found).map {
          case TableColumn(column, kind: NumberKind) =>
            new NumbersReader(column.name, kind, column.dataType)
          case _ => null
        }
        val cells = struct(own.map(at => found(at).selected.as(s"cell$at")): _*)
        Source(cells, new CellsReader(encoding, own.toArray, readers.toArray))
      }
    }
    new InputSources(plan.inputs, all, precision, aligned = Nil)
  }

  /** `readers` has null for a column of categories. */
  private[tabular] def numbersOf(
      cells: InternalRow,
      indices: Array[Int],
      readers: Array[NumbersReader]): Array[Double] = {
    val row = new Array[Double](places + plain)
    var cell = 0
    while (cell < indices.length) {
      val at = indices(cell)
      columns(at) match {
        case own: NumberEncoding =>
          own.write(readers(cell)(cells, cell), row, firstPlaces(at), firstPlains(at))
        case own: CategoryEncoding => own.write(own.slots(cells, cell), row, firstPlains(at))
      }
      cell += 1
    }
    row
  }

  /** A vocabulary may be large, so executors get it once for all of a model's jobs. */
  private def broadcast(context: SparkContext): Shipped[TableEncoding] = synchronized {
    if (shipped == null || (shipped._1 ne context)) {
      shipped = context -> Shipped.from(context, copy())
    }
    shipped._2
  }
}

private[firesteel] object TableEncoding {
  val NumbersInput: String = "numbers"

  def idsInput(table: Int): String = s"ids$table"
}

private final class SlotsReader(shipped: Shipped[TableEncoding], column: Int) extends Reader {
  @transient
  private lazy val encoding = shipped.value.columns(column).asInstanceOf[CategoryEncoding]

  override def apply(row: InternalRow, position: Int): Vector =
    Vectors.dense(encoding.slots(row, position))
}

private final class CellsReader(
    shipped: Shipped[TableEncoding],
    columns: Array[Int],
    readers: Array[NumbersReader])
    extends Reader {
  @transient
  private lazy val encoding = shipped.value

  /** The optimiser tries expressions on nulls. */
  override def apply(row: InternalRow, position: Int): Vector = {
    InvalidRow.unless(!row.isNullAt(position), "The row is null.")
    Vectors.dense(encoding.numbersOf(row.getStruct(position, columns.length), columns, readers))
  }
}

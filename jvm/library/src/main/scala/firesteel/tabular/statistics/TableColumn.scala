package firesteel.tabular.statistics

import org.apache.spark.ml.functions.vector_to_array
import org.apache.spark.ml.linalg.SQLDataTypes.VectorType
import org.apache.spark.sql.Column
import org.apache.spark.sql.functions.{get, lit, when}
import org.apache.spark.sql.types.DoubleType

import firesteel.data.ResolvedColumn

/**
 * A column of a table at hand, and how it is read.
 *
 * @param position for a category inside a vector, where it lies
 */
private[firesteel] final case class TableColumn(
    found: ResolvedColumn,
    kind: ColumnKind,
    position: Option[Int] = None) {

  val selected: Column =
    position.fold(kind.select(found))(at => ColumnKind.Code.plain(element(at), DoubleType))

  /** Of a list of numbers. Null beyond its end. */
  def element(at: Int): Column = {
    val list = ColumnKind.NumberList.select(found)
    get(
      if (found.dataType == VectorType) when(list.isNotNull, vector_to_array(list)) else list,
      lit(at))
  }
}

private[firesteel] object TableColumn {

  /** The positions of `list` that `columns` read as categories. */
  def nominalPositions(list: TableColumn, columns: Seq[TableColumn]): Set[Int] =
    columns.filter(_.found eq list.found).flatMap(_.position).toSet
}

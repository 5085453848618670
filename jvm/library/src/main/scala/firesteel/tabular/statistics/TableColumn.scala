package firesteel.tabular.statistics

import org.apache.spark.ml.functions.vector_to_array
import org.apache.spark.ml.linalg.SQLDataTypes.VectorType
import org.apache.spark.sql.Column
import org.apache.spark.sql.functions.{get, lit, when}
import org.apache.spark.sql.types.DoubleType

import firesteel.data.ResolvedColumn

/**
 * A column of a DataFrame, together with the kind that it is read as.
 *
 * @param found the column in the DataFrame's schema
 * @param position for a category inside a vector, its index there
 */
private[firesteel] final case class TableColumn(
    found: ResolvedColumn,
    kind: ColumnKind,
    position: Option[Int] = None) {

  /** The expression that gives the column's values in the form that its kind reads. */
  val selected: Column =
    position.fold(kind.select(found))(at => ColumnKind.Code.plain(element(at), DoubleType))

  /** One element of a list of numbers. It is null beyond the list's end. */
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

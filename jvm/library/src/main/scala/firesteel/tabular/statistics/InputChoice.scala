package firesteel.tabular.statistics

import org.apache.spark.ml.attribute.{Attribute, AttributeGroup, NominalAttribute}
import org.apache.spark.ml.linalg.SQLDataTypes.VectorType
import org.apache.spark.sql.types._

import firesteel.data.{Columns, ResolvedColumn}

/** Chooses the columns that a tabular estimator learns from, and the [[ColumnKind]] of each. */
private[firesteel] object InputChoice {
  val MaxColumns: Int = 4096

  /** PySpark's tuners split the rows by a random column with such a name, and leave it in them. */
  private val TunersColumn: String = "(CrossValidator|TrainValidationSplit)_[0-9a-f]+_rand"

  /**
   * A tuner does not tell its estimator which column is its `foldCol`. The Python package puts this
   * key into that column's metadata. In Scala the column is recognised only by its name.
   */
  private val FoldMark: String = "firesteel.foldCol"
  private val FoldName: String = "(?i)((cv|k)[_ ]?)?fold[_ ]?(id|col|no|num|number|index|idx)?"

  /**
   * The input columns: those that are `named` or, if none are, all but the `others`.
   *
   * @param categorical the names in `categoricalCols`
   * @param texts the names in `textCols`
   * @param readsMetadata whether Spark's nominal attributes turn numbers into categories
   */
  def apply(
      schema: StructType,
      named: Option[Seq[String]],
      categorical: Seq[String],
      texts: Seq[String],
      label: ResolvedColumn,
      others: Seq[ResolvedColumn],
      readsMetadata: Boolean): IndexedSeq[TableColumn] = {
    def all: Seq[ResolvedColumn] = schema.map(field => new ResolvedColumn(Seq(field.name), field))
    def isOther(column: ResolvedColumn): Boolean =
      others.exists(_.path == column.path) || column.name.matches(TunersColumn)
    val found = named.fold(all.filterNot(isOther)) { names =>
      val each = names.map(Columns.find(schema, _, "input column"))
      each.map(_.path).distinct.map(each.map(column => column.path -> column).toMap)
    }
    val paths = found.map(_.path)
    require(
      found.nonEmpty,
      s"The table has no column to learn from beside the labelCol '${label.name}'. Add some.")
    require(
      found.length <= MaxColumns,
      s"The table has ${found.length} columns to learn from, but the limit is $MaxColumns. " +
        "Name fewer in inputCols, or gather numbers into vectors.")
    require(
      !paths.contains(label.path),
      s"inputCols has the labelCol '${label.name}', which would give the answer away. Take it out.")
    for (twice <- paths.diff(paths.distinct)) {
      throw new IllegalArgumentException(
        s"The table has two columns named '${twice.head}'. Rename or drop one.")
    }

    // The paths of the columns that a param names, all of which must be inputs.
    def declared(names: Seq[String], param: String): Set[Seq[String]] =
      names.map(Columns.find(schema, _, s"column in $param")).toSet.map { column: ResolvedColumn =>
        require(
          paths.contains(column.path),
          s"$param has '${column.name}', which is no input. Take it out, or add it to inputCols.")
        column.path
      }
    val isCategorical = declared(categorical, "categoricalCols")
    val isText = declared(texts, "textCols")
    found.toVector.flatMap { column =>
      if (isText(column.path)) {
        require(
          !isCategorical(column.path),
          s"'${column.name}' is in textCols and in categoricalCols. Take it out of one.")
        column.expect(column.dataType.isInstanceOf[StringType], "string", "It is in textCols.")
        Seq(TableColumn(column, ColumnKind.Prose))
      } else {
        val plain = TableColumn(column, ColumnKind.of(column, isCategorical(column.path)))
        if (readsMetadata) withMetadata(plain) else Seq(plain)
      }
    }
  }

  /** Whether a column holds the fold numbers of a cross-validation. */
  def isFoldColumn(column: TableColumn): Boolean =
    column.found.field.metadata.contains(FoldMark) ||
      (column.found.name.matches(FoldName) &&
        Seq(ByteType, ShortType, IntegerType, LongType).contains(column.found.dataType))

  /**
   * Reads an indexer's output as a category, alone or inside a vector. A `Bucketizer`'s output is
   * ordered, and stays a number.
   */
  private def withMetadata(column: TableColumn): Seq[TableColumn] = {
    def isCategory(attribute: Attribute): Boolean = attribute match {
      case nominal: NominalAttribute => !nominal.isOrdinal.contains(true)
      case _ => false
    }
    val field = column.found.field
    if (column.kind == ColumnKind.Number && column.found.isNumeric) {
      val isNominal = isCategory(Attribute.fromStructField(field))
      Seq(if (isNominal) column.copy(kind = ColumnKind.Code) else column)
    } else if (field.dataType == VectorType) {
      val attributes = AttributeGroup.fromStructField(field).attributes.toSeq.flatMap(_.toSeq)
      val nominal = attributes.indices.filter(at => isCategory(attributes(at)))
      column +: nominal.map(at => TableColumn(column.found, ColumnKind.Code, Some(at)))
    } else Seq(column)
  }
}

package firesteel.data

import org.apache.spark.ml.image.ImageSchema
import org.apache.spark.ml.linalg.SQLDataTypes.VectorType
import org.apache.spark.ml.linalg.{Vector, Vectors}
import org.apache.spark.sql.Column
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.functions.{lit, struct, when}
import org.apache.spark.sql.types._

/** Reads the value at a position of one of Spark's internal rows as a vector. A null gives null. */
private[firesteel] trait Reader extends Serializable {
  def apply(row: InternalRow, position: Int): Vector
}

/**
 * A column to select from a dataset, and the way to read its values as vectors.
 *
 * @param copier a faster way to the same values, for the rows that it accepts
 * @param image the column's form, if it holds images
 */
private[firesteel] final case class Source(
    column: Column,
    reader: Reader,
    copier: Option[FloatCopier] = None,
    image: Option[ImageColumn] = None) {

  /** Applies `check` to each vector. It runs on the executors, so it must be serialisable. */
  def map(check: Vector => Vector): Source = {
    val read = reader
    Source(column, (row, position) => check(read(row, position)), image = image)
  }
}

private[firesteel] object Source {
  val Numbers: String = "vector or array of numbers"

  def isImage(found: ResolvedColumn): Boolean =
    found.dataType == BinaryType ||
      found.dataType.catalogString == ImageSchema.columnSchema.catalogString

  /** The source for a column of vectors or of numeric arrays, or None for any other type. */
  def numbers(found: ResolvedColumn): Option[Source] = found.dataType match {
    case VectorType => Some(Source(found.column, orNull(new StoredVector(_, _).toVector)))
    // A cast would box every element.
    case ArrayType(FloatType, _) => Some(Source(found.column, orNull(readArray(floats = true))))
    case ArrayType(_: NumericType, _) =>
      Some(Source(found.column.cast("array<double>"), orNull(readArray(floats = false))))
    case _ => None
  }

  def number(found: ResolvedColumn): Source = {
    val reader: Reader = (row, position) => Vectors.dense(row.getDouble(position))
    Source(found.column.cast(DoubleType), orNull(reader))
  }

  def numberOrNumbers(found: ResolvedColumn): Source = numbers(found).getOrElse(number(found))

  def images(schema: StructType, found: ResolvedColumn, preparation: Preparation): Source = {
    val resizer = new ImageResizer(preparation)
    val column = ImageColumn.of(found)
    val reader: Reader =
      (row, position) => Vectors.dense(column.read(row, position)(resizer.resize))
    Source(withOrigin(schema, found), orNull(reader), image = Some(column))
  }

  /**
   * Selects images as structs whose first field names the image. Spark's image struct already has
   * that form, and the bytes of a file are paired with its path.
   */
  private[data] def withOrigin(schema: StructType, found: ResolvedColumn): Column =
    if (found.dataType != BinaryType) found.column
    else when(found.column.isNotNull, struct(path(schema), found.column))

  /** The `path` column that the binaryFile source provides, or null if there is none. */
  private def path(schema: StructType): Column =
    schema.find(field => field.name == "path" && field.dataType == StringType) match {
      case Some(field) => new ResolvedColumn(Seq(field.name), field).column
      case None => lit(null).cast(StringType)
    }

  private def orNull(reader: Reader): Reader =
    (row, position) => if (row.isNullAt(position)) null else reader(row, position)

  private def readArray(floats: Boolean): Reader = (row, position) => {
    val array = row.getArray(position)
    val values = new Array[Double](array.numElements())
    var at = 0
    while (at < values.length) {
      if (array.isNullAt(at)) {
        throw new InvalidRow(s"An array has null as element $at. Impute it, or drop the row.")
      }
      values(at) = if (floats) array.getFloat(at).toDouble else array.getDouble(at)
      at += 1
    }
    Vectors.dense(values)
  }
}

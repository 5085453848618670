package firesteel.data

import scala.util.Try

import org.apache.spark.mllib
import org.apache.spark.sql.Column
import org.apache.spark.sql.catalyst.analysis.UnresolvedAttribute
import org.apache.spark.sql.functions.col
import org.apache.spark.sql.internal.SQLConf
import org.apache.spark.sql.types.{DataType, NumericType, StructField, StructType}

import firesteel.Messages

/** A column of a schema, or a field nested in one. */
private[firesteel] final class ResolvedColumn(val path: Seq[String], val field: StructField) {
  val reference: String = path.map(part => s"`${part.replace("`", "``")}`").mkString(".")

  /** A name by which `Columns.find` finds this column again. */
  def name: String =
    if (path.length > 1 && path.exists(_.exists("`.".contains(_)))) reference
    else path.mkString(".")

  def column: Column = col(reference)
  def dataType: DataType = field.dataType
  def isNumeric: Boolean = dataType.isInstanceOf[NumericType]

  /**
   * Fails unless the column's type `isSuitable`, with the `wanted` type and any `fix` in the
   * message.
   */
  def expect(isSuitable: Boolean, wanted: String, fix: String = ""): this.type = {
    def actual: String = dataType match {
      case _: mllib.linalg.VectorUDT =>
        "mllib vector. Those are the old vectors of spark.mllib. Convert them to spark.ml's with " +
          "MLUtils.convertVectorColumnsToML(dataset), or each with asML."
      case other => s"${other.catalogString}. $fix".trim
    }
    require(isSuitable, s"Column $name must be of type $wanted but was actually of type $actual")
    this
  }
}

/** Finds the columns that a stage's params name, with Spark's rules for case and nested fields. */
private[firesteel] object Columns {
  def find(schema: StructType, name: String, param: String): ResolvedColumn =
    search(schema, name).getOrElse {
      val known = Messages.listed(schema.fieldNames.toSeq, 20)
      throw new IllegalArgumentException(
        s"The $param '$name' does not exist. The columns are $known.")
    }

  /** Looks for a column with exactly this name, and then for a path such as `outer.inner`. */
  def search(schema: StructType, name: String): Option[ResolvedColumn] = {
    def path: List[String] = Try(UnresolvedAttribute.parseAttributeName(name).toList).getOrElse(Nil)
    walk(schema, List(name)).orElse(walk(schema, path))
  }

  def exists(schema: StructType, name: String): Boolean = search(schema, name).nonEmpty

  /** Adds output columns to a schema, and refuses a name that is already taken. */
  def appended(schema: StructType, added: Seq[StructField]): StructType =
    added.foldLeft(schema) { (known, field) =>
      for (other <- matching(known, field.name)) {
        throw new IllegalArgumentException(
          s"The output column '${field.name}' already exists as '${other.name}'. Rename one.")
      }
      known.add(field)
    }

  private def walk(struct: StructType, path: List[String]): Option[ResolvedColumn] =
    path.headOption.flatMap(matching(struct, _)).flatMap { field =>
      field.dataType match {
        case _ if path.tail.isEmpty => Some(new ResolvedColumn(Seq(field.name), field))
        case inner: StructType =>
          walk(inner, path.tail).map(nested =>
            new ResolvedColumn(field.name +: nested.path, nested.field))
        case _ => None
      }
    }

  private def matching(struct: StructType, name: String): Option[StructField] = {
    val exact = struct.find(_.name == name)
    exact.orElse(struct.find(field => SQLConf.get.resolver(field.name, name)))
  }
}

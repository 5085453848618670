package firesteel.tabular

import com.fasterxml.jackson.databind.JsonNode
import com.fasterxml.jackson.databind.node.ObjectNode
import org.apache.spark.sql.types.DataType

import firesteel.Json.mapper
import firesteel.tabular.encoding.{
  CategoryEncoding,
  Classes,
  ColumnEncoding,
  Flags,
  NumberEncoding,
  Quantities,
  TableEncoding,
  Target,
  TermScores
}
import firesteel.tabular.statistics.CategoryKind

/**
 * Writes a [[TableLayout]] as the JSON that a model saves and that Python reads, and reads it back.
 * Jackson binds the case classes, so the names of their fields are part of the saved format.
 */
private[firesteel] object LayoutJson {
  val FileName: String = "table.json"

  def encode(layout: TableLayout): String = mapper.writeValueAsString(Map[String, Any](
    "inputCols" -> layout.inputCols,
    "architecture" -> layout.architecture,
    "target" -> fieldsOf(layout.target),
    "columns" -> layout.encoding.columns))

  def encode(target: Target): String = mapper.writeValueAsString(fieldsOf(target))

  def decode(bytes: Array[Byte]): TableLayout = {
    val root = mapper.readTree(bytes)
    TableLayout(
      TableEncoding(field(root, "columns", classOf[Array[JsonNode]]).toVector.map(column)),
      target(root.required("target")),
      field(root, "architecture", classOf[Architecture]),
      field(root, "inputCols", classOf[Array[String]]).toVector)
  }

  /** A label's Spark type has a JSON form of its own, so classes are written by hand. */
  private def fieldsOf(target: Target): Any = target match {
    case quantities: Quantities => quantities
    case flags: Flags =>
      Map[String, Any]("type" -> flags.dataType.json, "shares" -> flags.shares) ++
        Seq("names" -> flags.names).filter(_._2.nonEmpty)
    case classes: Classes =>
      Map[String, Any](
        "type" -> classes.dataType.json,
        "shares" -> classes.shares,
        "kind" -> classes.kind,
        "classes" -> classes.names,
        "predictsNumbers" -> classes.predictsNumbers,
        "listed" -> classes.listed)
  }

  /** Reads a label's description, whose kind shows in the fields that it has. */
  private def target(node: JsonNode): Target =
    if (node.has("quantities")) mapper.treeToValue(node, classOf[Quantities])
    else {
      val dataType = DataType.fromJson(node.required("type").textValue)
      val shares = field(node, "shares", classOf[Array[Double]]).toVector
      if (!node.has("classes")) Flags(dataType, shares)
      else Classes(
        field(node, "kind", classOf[CategoryKind]),
        dataType,
        field(node, "classes", classOf[Array[String]]).toVector,
        shares,
        node.path("predictsNumbers").booleanValue)
    }

  /** Reads a column's encoding, whose kind shows in the fields that it has. */
  private def column(node: JsonNode): ColumnEncoding =
    if (node.has("terms")) mapper.treeToValue(node, classOf[TermScores])
    else if (!node.has("parts")) mapper.treeToValue(node, classOf[CategoryEncoding])
    else {
      node.get("parts").forEach(part => nestScale(part.asInstanceOf[ObjectNode]))
      mapper.treeToValue(node, classOf[NumberEncoding])
    }

  /** Format 2 has the fields of a number's scale in the part itself. */
  private def nestScale(part: ObjectNode): Unit = if (part.has("median")) {
    val scale = part.putObject("scale")
    for (name <- Seq("median", "spread", "knots")) scale.replace(name, part.remove(name))
  }

  /** Reads a field that must be present. */
  private def field[A](node: JsonNode, name: String, kind: Class[A]): A =
    mapper.treeToValue(node.required(name), kind)
}

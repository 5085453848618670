package firesteel.tabular

import com.fasterxml.jackson.databind.node.{ArrayNode, ObjectNode}
import com.fasterxml.jackson.databind.{JsonNode, ObjectMapper}
import org.apache.spark.sql.types.DataType

/** A layout as a model saves it, and as Python reads it. */
private[firesteel] object LayoutJson {
  val FileName: String = "table.json"

  private val json = new ObjectMapper

  def encode(layout: TableLayout): String = {
    val root = json.createObjectNode().putPOJO("inputCols", layout.inputCols.toArray)
    val sizes = layout.architecture
    root
      .putObject("architecture")
      .put("members", sizes.members)
      .put("width", sizes.width)
      .put("depth", sizes.depth)
      .put("numberWidth", sizes.numberWidth)
      .put("categoryWidth", sizes.categoryWidth)
      .put("levels", sizes.levels)
      .put("dropout", sizes.dropout)
    write(layout.target, root.putObject("target"))
    val columns = root.putArray("columns")
    layout.encoding.columns.foreach(write(_, columns.addObject()))
    json.writeValueAsString(root)
  }

  def encode(target: Target): String = {
    val root = json.createObjectNode()
    write(target, root)
    json.writeValueAsString(root)
  }

  def decode(bytes: Array[Byte]): TableLayout = {
    val root = json.readTree(bytes)
    val sizes = root.required("architecture")
    def size(name: String): Int = sizes.required(name).intValue
    TableLayout(
      TableEncoding(items(root, "columns").map(column)),
      target(root.required("target")),
      Architecture(
        size("members"),
        size("width"),
        size("depth"),
        size("numberWidth"),
        size("categoryWidth"),
        size("levels"),
        number(sizes, "dropout")),
      items(root, "inputCols").map(_.textValue))
  }

  private def write(column: ColumnEncoding, node: ObjectNode): Unit = {
    node.put("name", column.name).put("kind", column.kind.name)
    column match {
      case own: NumberEncoding =>
        node.put("isSized", own.isSized).putPOJO("periods", own.kind.periods.toArray)
        val parts = node.putArray("parts")
        own.parts.foreach(write(_, parts))
      case own: CategoryEncoding =>
        node.put("hasRare", own.hasRare).put("hasTable", own.hasTable)
        node.putPOJO("categories", own.categories.toArray)
    }
  }

  private def write(part: NumberPart, parts: ArrayNode): Unit = {
    val node = parts.addObject().put("flagsMissing", part.flagsMissing)
    for (scale <- part.scale) {
      node.put("median", scale.median).put("spread", scale.spread).putPOJO("knots", scale.knots)
    }
  }

  private def write(target: Target, node: ObjectNode): Unit = target match {
    case own: ClassTarget =>
      node.put("type", own.dataType.json).putPOJO("shares", own.shares.toArray)
      own match {
        case one: Classes => node.put("kind", one.kind.name).putPOJO("classes", one.names.toArray)
        case several: Flags =>
          if (several.names.nonEmpty) node.putPOJO("names", several.names.toArray)
      }
    case own: Quantities =>
      node.put("isList", own.isList).putPOJO("levels", own.levels.toArray)
      val all = node.putArray("quantities")
      for (each <- own.each) {
        val added = all.addObject().put("mean", each.mean).put("deviation", each.deviation)
        added.put("least", each.least).put("greatest", each.greatest)
      }
  }

  private def column(node: JsonNode): ColumnEncoding = {
    val name = node.required("name").textValue
    kindOf(node) match {
      case kind: NumberKind =>
        NumberEncoding(name, kind, items(node, "parts").map(part), flag(node, "isSized"))
      case kind: CategoryKind =>
        val categories = items(node, "categories").map(_.textValue)
        CategoryEncoding(name, kind, categories, flag(node, "hasRare"), flag(node, "hasTable"))
    }
  }

  private def part(node: JsonNode): NumberPart = {
    def knots: Array[Double] = items(node, "knots").map(_.doubleValue).toArray
    def scale = new NumberScale(number(node, "median"), number(node, "spread"), knots)
    NumberPart(if (node.has("median")) Some(scale) else None, flag(node, "flagsMissing"))
  }

  private def target(node: JsonNode): Target =
    if (node.has("quantities")) {
      val each = items(node, "quantities").map { own =>
        Quantity(
          number(own, "mean"),
          number(own, "deviation"),
          number(own, "least"),
          number(own, "greatest"))
      }
      Quantities(flag(node, "isList"), each, items(node, "levels").map(_.doubleValue))
    } else {
      val dataType = DataType.fromJson(node.required("type").textValue)
      val shares = items(node, "shares").map(_.doubleValue)
      if (!node.has("classes")) Flags(dataType, shares)
      else {
        val names = items(node, "classes").map(_.textValue)
        Classes(kindOf(node).asInstanceOf[CategoryKind], dataType, names, shares)
      }
    }

  private def kindOf(node: JsonNode): ColumnKind = {
    val name = node.required("kind").textValue
    ColumnKind.all.find(_.name == name).getOrElse {
      throw new IllegalArgumentException(s"There is no kind of column '$name'.")
    }
  }

  private def number(node: JsonNode, name: String): Double = node.required(name).doubleValue
  private def flag(node: JsonNode, name: String): Boolean = node.required(name).booleanValue

  private def items(node: JsonNode, name: String): IndexedSeq[JsonNode] = {
    val list = node.required(name)
    (0 until list.size).map(list.get(_: Int))
  }
}

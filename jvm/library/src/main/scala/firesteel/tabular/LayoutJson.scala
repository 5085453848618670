package firesteel.tabular

import com.fasterxml.jackson.databind.node.{ArrayNode, ObjectNode}
import com.fasterxml.jackson.databind.JsonNode
import org.apache.spark.sql.types.DataType

import firesteel.Json
import firesteel.tabular.encoding.{
  CategoryEncoding,
  Classes,
  ClassTarget,
  ColumnEncoding,
  Flags,
  NumberEncoding,
  NumberPart,
  NumberRange,
  NumberScale,
  Quantities,
  Quantity,
  Slopes,
  TableEncoding,
  Target,
  Trend,
  Warp
}
import firesteel.tabular.statistics.{CategoryKind, ColumnKind, NumberKind}

/** A layout as a model saves it, and as Python reads it. */
private[firesteel] object LayoutJson {
  val FileName: String = "table.json"

  private val json = Json.mapper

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
        node.put("matchesSpellings", own.matchesSpellings).put("isEntity", own.isEntity)
        own.position.foreach(node.put("position", _))
        node.putPOJO("categories", own.categories.toArray)
    }
  }

  private def write(part: NumberPart, parts: ArrayNode): Unit = {
    val node = parts.addObject().put("flagsMissing", part.flagsMissing)
    for (scale <- part.scale) {
      node.put("median", scale.median).put("spread", scale.spread).putPOJO("knots", scale.knots)
    }
    for (range <- part.trendRange) node.putPOJO("trendRange", Array(range.least, range.greatest))
  }

  private def write(target: Target, node: ObjectNode): Unit = target match {
    case own: ClassTarget =>
      node.put("type", own.dataType.json).putPOJO("shares", own.shares.toArray)
      own match {
        case one: Classes =>
          node.put("kind", one.kind.name).putPOJO("classes", one.names.toArray)
          node.put("predictsNumbers", one.predictsNumbers).putPOJO("listed", one.listed.toArray)
        case several: Flags =>
          if (several.names.nonEmpty) node.putPOJO("names", several.names.toArray)
      }
    case own: Quantities =>
      node.put("isList", own.isList).putPOJO("levels", own.levels.toArray)
      val all = node.put("isPointWarped", own.isPointWarped).putArray("quantities")
      own.each.foreach(write(_, all.addObject()))
  }

  private def write(quantity: Quantity, node: ObjectNode): Unit = {
    node.put("mean", quantity.mean).put("deviation", quantity.deviation)
    node.put("least", quantity.least).put("greatest", quantity.greatest)
    for (warp <- quantity.warp) {
      val added = node.putObject("warp").put("origin", warp.origin).put("width", warp.width)
      added.put("mean", warp.mean).put("deviation", warp.deviation)
    }
    node.put("floor", quantity.trend.floor).put("ceiling", quantity.trend.ceiling)
    val slopes = node.put("isRelative", quantity.trend.isRelative).putArray("slopes")
    for (slope <- quantity.trend.slopes) {
      val added = slopes.addObject().put("inside", slope.inside).put("below", slope.below)
      added.put("above", slope.above).put("uncertainty", slope.uncertainty)
    }
  }

  private def column(node: JsonNode): ColumnEncoding = {
    val name = node.required("name").textValue
    kindOf(node) match {
      case kind: NumberKind =>
        NumberEncoding(name, kind, items(node, "parts").map(part), flag(node, "isSized"))
      case kind: CategoryKind =>
        CategoryEncoding(
          name,
          kind,
          items(node, "categories").map(_.textValue),
          flag(node, "hasRare"),
          flag(node, "hasTable"),
          Option(node.get("position")).map(_.intValue),
          flag(node, "matchesSpellings"),
          flag(node, "isEntity"))
    }
  }

  private def part(node: JsonNode): NumberPart = {
    def knots: Array[Double] = items(node, "knots").map(_.doubleValue).toArray
    def scale = new NumberScale(number(node, "median"), number(node, "spread"), knots)
    NumberPart(
      if (node.has("median")) Some(scale) else None,
      flag(node, "flagsMissing"),
      Option(node.get("trendRange")).map { ends =>
        NumberRange(ends.required(0).doubleValue, ends.required(1).doubleValue)
      })
  }

  private def quantity(node: JsonNode): Quantity = {
    val warp = Option(node.get("warp")).map { fields =>
      def field(name: String): Double = number(fields, name)
      Warp(field("origin"), field("width"), field("mean"), field("deviation"))
    }
    val slopes = items(node, "slopes").map { fields =>
      def field(name: String): Double = number(fields, name)
      Slopes(field("inside"), field("below"), field("above"), field("uncertainty"))
    }
    Quantity(
      number(node, "mean"),
      number(node, "deviation"),
      number(node, "least"),
      number(node, "greatest"),
      warp,
      if (slopes.isEmpty) Trend.Flat
      else Trend(flag(node, "isRelative"), slopes, number(node, "floor"), number(node, "ceiling")))
  }

  private def target(node: JsonNode): Target =
    if (node.has("quantities")) {
      val (each, levels) = (items(node, "quantities"), items(node, "levels"))
      Quantities(
        flag(node, "isList"),
        each.map(quantity),
        levels.map(_.doubleValue),
        flag(node, "isPointWarped"))
    } else {
      val dataType = DataType.fromJson(node.required("type").textValue)
      val shares = items(node, "shares").map(_.doubleValue)
      if (!node.has("classes")) Flags(dataType, shares)
      else {
        val names = items(node, "classes").map(_.textValue)
        Classes(
          kindOf(node).asInstanceOf[CategoryKind],
          dataType,
          names,
          shares,
          flag(node, "predictsNumbers"))
      }
    }

  private def kindOf(node: JsonNode): ColumnKind = {
    val name = node.required("kind").textValue
    ColumnKind.all.find(_.name == name).getOrElse {
      throw new IllegalArgumentException(s"There is no kind of column '$name'.")
    }
  }

  private def number(node: JsonNode, name: String): Double = node.required(name).doubleValue

  // Format 2 lacks some flags and lists, which are then false and empty.
  private def flag(node: JsonNode, name: String): Boolean = node.path(name).booleanValue

  private def items(node: JsonNode, name: String): IndexedSeq[JsonNode] = {
    val list = node.path(name)
    (0 until list.size).map(list.get(_: Int))
  }
}

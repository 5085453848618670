package firesteel.nn.io

import com.fasterxml.jackson.core.JsonProcessingException
import com.fasterxml.jackson.databind.{
  DeserializationFeature,
  JsonNode,
  MapperFeature,
  ObjectReader
}

import firesteel.Json
import firesteel.nn.{Moments, Shape, Size2d}

/** The value of one option of a layer, as JSON. */
private[nn] object OptionJson {
  private val strictReader: ObjectReader = Json.mapper.reader
    .`with`(Json.mapper.getDeserializationConfig.without(MapperFeature.ALLOW_COERCION_OF_SCALARS))
    .`with`(DeserializationFeature.FAIL_ON_NULL_FOR_PRIMITIVES)
    .without(DeserializationFeature.ACCEPT_FLOAT_AS_INT)

  def supports(kind: Class[_]): Boolean =
    if (kind.isArray) isPlain(kind.getComponentType)
    else isPlain(kind) || Seq[Class[_]](
      classOf[Size2d],
      classOf[Shape],
      classOf[Moments]).contains(kind)

  def encode(value: Any): JsonNode = {
    val plain = value match {
      case Size2d.OfKernel => null
      case size: Size2d => Array(size.height, size.width)
      case shape: Shape => shape.sizes.toArray
      case kept: Moments => Moments.byName.map(_.swap).apply(kept)
      case _ => value
    }
    Json.mapper.valueToTree[JsonNode](plain)
  }

  /** `title` names the option in a message. */
  def decode(value: JsonNode, kind: Class[_], title: String): AnyRef = {
    def refuse: Nothing = ModuleJson.refuse(s"$title cannot be $value")
    def as[A](wanted: Class[A]): A =
      try strictReader.treeToValue(value, wanted)
      catch { case _: JsonProcessingException => refuse }
    def sizes: Seq[Int] = Option(as(classOf[Array[Int]])).getOrElse(refuse).toVector
    def size2d: Size2d =
      if (value.isNull) Size2d.OfKernel
      else if (sizes.length == 2) Size2d(sizes(0), sizes(1))
      else refuse

    if (kind == classOf[Shape]) Shape(sizes: _*)
    else if (kind == classOf[Size2d]) size2d
    else if (kind == classOf[Moments]) Moments.byName.getOrElse(value.asText, refuse)
    else as(kind).asInstanceOf[AnyRef]
  }

  private def isPlain(kind: Class[_]): Boolean = kind.isPrimitive || kind == classOf[String]
}

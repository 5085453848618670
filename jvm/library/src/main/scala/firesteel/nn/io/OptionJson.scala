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

/**
 * Converts the value of one field of a layer or a loss to and from JSON. [[SavedClass]] calls it
 * for each argument of their constructors.
 */
private[nn] object OptionJson {

  /** Refuses what Jackson would otherwise convert, such as `"3"`, `2.5` or null for an `Int`. */
  private val strictReader: ObjectReader = Json.mapper.reader
    .`with`(Json.mapper.getDeserializationConfig.without(MapperFeature.ALLOW_COERCION_OF_SCALARS))
    .`with`(DeserializationFeature.FAIL_ON_NULL_FOR_PRIMITIVES)
    .without(DeserializationFeature.ACCEPT_FLOAT_AS_INT)

  /** Whether a field of this class can be saved. */
  def supports(valueClass: Class[_]): Boolean =
    if (valueClass.isArray) isPlain(valueClass.getComponentType)
    else isPlain(valueClass) || Seq[Class[_]](
      classOf[Size2d],
      classOf[Shape],
      classOf[Moments]).contains(valueClass)

  def encode(value: Any): JsonNode = {
    val plain = value match {
      case Some(present) => present
      // This stands for a size that defaults to the kernel's, as a pooling's stride does.
      case Size2d.OfKernel => null
      case size: Size2d => Array(size.height, size.width)
      case shape: Shape => shape.sizes.toArray
      case moments: Moments => Moments.byName.map(_.swap).apply(moments)
      case _ => value
    }
    Json.mapper.valueToTree[JsonNode](plain)
  }

  /** Reads a value of this class. `title` names the option in an error message. */
  def decode(value: JsonNode, valueClass: Class[_], title: String): AnyRef = {
    def refuse: Nothing = ModuleJson.refuse(s"$title cannot be $value")
    def as[A](wanted: Class[A]): A =
      try strictReader.treeToValue(value, wanted)
      catch { case _: JsonProcessingException => refuse }
    def sizes: Seq[Int] = Option(as(classOf[Array[Int]])).getOrElse(refuse).toVector
    def size2d: Size2d =
      if (value.isNull) Size2d.OfKernel
      else if (sizes.length == 2) Size2d(sizes(0), sizes(1))
      else refuse

    // Only built-in layers may have an `Option`, and theirs always hold an `Int`.
    if (valueClass == classOf[Option[_]]) Option(as(classOf[Integer]))
    else if (valueClass == classOf[Shape]) Shape(sizes: _*)
    else if (valueClass == classOf[Size2d]) size2d
    else if (valueClass == classOf[Moments]) Moments.byName.getOrElse(value.asText, refuse)
    else as(valueClass).asInstanceOf[AnyRef]
  }

  private def isPlain(valueClass: Class[_]): Boolean =
    valueClass.isPrimitive || valueClass == classOf[String]
}

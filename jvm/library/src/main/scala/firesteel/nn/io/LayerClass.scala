package firesteel.nn.io

import java.lang.reflect.{Constructor, InvocationTargetException, Method, Modifier}

import firesteel.nn.Layer

/** A layer's class as a list of fields: its constructor's arguments, each with an accessor. */
private[nn] final class LayerClass(kind: Class[_]) {

  /** The one instance of a Scala `object`. */
  private val singleton = kind.getFields.find(_.getName == "MODULE$")

  private val constructor: Option[Constructor[_]] =
    if (singleton.nonEmpty) None
    else if (kind.getConstructors.isEmpty || Modifier.isAbstract(kind.getModifiers)) refuse()
    else Some(kind.getConstructors.maxBy(_.getParameterCount))

  val fields: Seq[LayerClass.Field] =
    for (maker <- constructor.toSeq; (argument, position) <- maker.getParameters.zipWithIndex)
      yield LayerClass.Field(argument.getName, argument.getType, position)

  if (!fields.forall(field => OptionJson.supports(field.kind))) refuse()

  def name: String = kind.getSimpleName

  def read(layer: Layer, field: LayerClass.Field): Any =
    method(field.name).getOrElse(refuse()).invoke(layer)

  /** Scala compiles a default argument to a static method with this name. */
  def default(field: LayerClass.Field): Option[AnyRef] =
    method(s"$$lessinit$$greater$$default$$${field.position + 1}").map(_.invoke(null))

  def create(values: Seq[AnyRef]): Layer = constructor match {
    case None => singleton.get.get(null).asInstanceOf[Layer]
    case Some(maker) =>
      try maker.newInstance(values: _*).asInstanceOf[Layer]
      catch { case failure: InvocationTargetException => throw failure.getCause }
  }

  private def method(name: String): Option[Method] =
    kind.getMethods.find(method => method.getName == name && method.getParameterCount == 0)

  private def refuse(): Nothing = throw new IllegalArgumentException(
    s"The layer ${kind.getName} cannot be saved or loaded. Make it a top-level case class whose " +
      "fields are numbers, booleans, strings, arrays of those, Size2d or Shape.")
}

private[nn] object LayerClass {
  final case class Field(name: String, kind: Class[_], position: Int)
}

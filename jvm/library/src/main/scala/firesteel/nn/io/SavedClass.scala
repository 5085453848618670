package firesteel.nn.io

import java.lang.reflect.{Constructor, InvocationTargetException, Method, Modifier}

import com.fasterxml.jackson.databind.JsonNode
import com.fasterxml.jackson.databind.node.ObjectNode

import firesteel.Json
import firesteel.nn.NativeLayer

/**
 * Saves and restores the instances of one class, such as a layer's, by reflection. The JSON has an
 * option for each argument of the constructor, which is read through the accessor of that name.
 *
 * @param role what the class is to the user, such as `layer`
 */
private[nn] final class SavedClass[A](savedClass: Class[_ <: A], role: String) {
  import SavedClass.Field

  /** The field that holds the one instance, if the class is that of a Scala `object`. */
  private val singleton = savedClass.getFields.find(_.getName == "MODULE$")

  /** The public constructor with the most arguments, or `None` for a Scala `object`. */
  private val constructor: Option[Constructor[_]] =
    if (singleton.nonEmpty) None
    else if (savedClass.getConstructors.isEmpty) refuseClass()
    else if (Modifier.isAbstract(savedClass.getModifiers)) refuseClass()
    else Some(savedClass.getConstructors.maxBy(_.getParameterCount))

  private val fields: Seq[Field] =
    for (found <- constructor.toSeq; (argument, position) <- found.getParameters.zipWithIndex)
      yield Field(argument.getName, argument.getType, position)

  if (!fields.forall(isSupported)) refuseClass()

  /**
   * The instance's fields as JSON. One that is `None` is left out, so the JSON stays as it was
   * before the class had that field.
   */
  def optionsOf(instance: A): ObjectNode = {
    val options = Json.mapper.createObjectNode()
    for (field <- fields) {
      val value = method(field.name).getOrElse(refuseClass()).invoke(instance)
      if (value != None) options.replace(field.name, OptionJson.encode(value))
    }
    options
  }

  /**
   * Creates an instance from the JSON of `optionsOf`. An absent option takes its default, so a
   * class may gain options and still read old files.
   */
  def construct(options: JsonNode): A = {
    val className = savedClass.getSimpleName
    options.fieldNames.forEachRemaining { name =>
      if (!fields.exists(_.name == name)) ModuleJson.refuse(s"$className has no option '$name'")
    }
    val arguments = fields.map { field =>
      if (options.has(field.name)) {
        OptionJson.decode(options.get(field.name), field.valueClass, s"$className's ${field.name}")
      } else defaultOf(field).getOrElse(ModuleJson.refuse(s"$className lacks its ${field.name}"))
    }
    constructor match {
      case None => savedClass.cast(singleton.get.get(null))
      case Some(found) =>
        try savedClass.cast(found.newInstance(arguments: _*))
        catch { case failure: InvocationTargetException => throw failure.getCause }
    }
  }

  /** Erasure hides what an `Option` holds. Only in built-in layers is it known to be an `Int`. */
  private def isSupported(field: Field): Boolean =
    if (field.valueClass == classOf[Option[_]]) classOf[NativeLayer].isAssignableFrom(savedClass)
    else OptionJson.supports(field.valueClass)

  /** A field's default value, if any. Scala compiles that to a static method of this name. */
  private def defaultOf(field: Field): Option[AnyRef] =
    method(s"$$lessinit$$greater$$default$$${field.position + 1}").map(_.invoke(null))

  private def method(name: String): Option[Method] =
    savedClass.getMethods.find(method => method.getName == name && method.getParameterCount == 0)

  private def refuseClass(): Nothing = throw new IllegalArgumentException(
    s"The $role ${savedClass.getName} cannot be saved or loaded. Make it a top-level case class " +
      "whose fields are numbers, booleans, strings, arrays of those, Size2d or Shape.")
}

private[nn] object SavedClass {
  private final case class Field(name: String, valueClass: Class[_], position: Int)

  /** Finds a subclass of `parent` by name. None of its code runs before it is known to be one. */
  def named[A](name: String, parent: Class[A], role: String, loader: ClassLoader): SavedClass[A] = {
    val found =
      try Class.forName(name, false, loader)
      catch {
        case _: ClassNotFoundException | _: LinkageError =>
          throw new IllegalArgumentException(
            s"The network has a $role '$name', which is not on the class path. " +
              s"Add its jar with --jars, or upgrade Firesteel if it is a built-in $role.")
      }
    if (!parent.isAssignableFrom(found)) {
      ModuleJson.refuse(s"'$name' is not a ${parent.getSimpleName}")
    }
    new SavedClass[A](found.asSubclass(parent), role)
  }
}

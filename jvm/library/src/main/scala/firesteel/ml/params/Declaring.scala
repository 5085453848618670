package firesteel.ml.params

import scala.collection.immutable.SortedMap

import com.fasterxml.jackson.databind.JsonNode
import org.apache.spark.ml.param.{BooleanParam, FiresteelParam, Param, ParamPair, Params}

import firesteel.Json
import firesteel.nn.Module
import firesteel.nn.io.ModuleJson

/** Helpers for traits that declare params. */
private[firesteel] trait Declaring extends Params {

  /** Lets a param's default stand beside its description. */
  private[firesteel] final def withDefault[T, P <: Param[T]](default: T, param: P): P = {
    setDefault[T](param, default)
    param
  }

  /** A text param's value, unless it is unset or empty. */
  private[firesteel] final def filled(param: Param[String]): Option[String] =
    get(param).orElse(getDefault(param)).filter(_.nonEmpty)

  /** Flags that are on by default, but were off in the release that wrote some checkpoints. */
  private[firesteel] def formerlyOff: Seq[BooleanParam] = Nil

  /** From its first default, which is what a checkpoint means by leaving a param out. */
  private[firesteel] final def isChanged(param: Param[_]): Boolean = {
    val any = getParam(param.name)
    if (formerlyOff.contains(param)) $(any) == true
    else isSet(any) && get(any).map(any.jsonEncode) != getDefault(any).map(any.jsonEncode)
  }
}

/** For setters that return their stage as its own class `S`, so that calls chain from Java too. */
private[firesteel] trait Setters[S] extends Params {
  private[firesteel] final def asStage: S = asInstanceOf[S]

  private[firesteel] final def withParam[T](param: Param[T], value: T): S = {
    try set(param, value)
    catch {
      // Spark's shared params are final, and only their descriptions say what they allow.
      case refusal: IllegalArgumentException if !param.isInstanceOf[FiresteelParam[_]] =>
        throw new IllegalArgumentException(s"${refusal.getMessage} It is the ${param.doc}.")
    }
    asStage
  }
}

/** A param that holds a module, and is saved as JSON. */
private[firesteel] final class ModuleParam(parent: Params, name: String, doc: String)
    extends Param[Module](parent, name, doc, (module: Module) => module != null)
    with FiresteelParam[Module] {
  override def jsonEncode(value: Module): String = ModuleJson.encode(value)
  override def jsonDecode(json: String): Module = ModuleJson.decode(json)
}

/** A param that holds values by name, and is saved as a JSON object with its names in order. */
private[firesteel] sealed abstract class ByNameParam[V](
    parent: Params,
    name: String,
    doc: String,
    isValid: V => Boolean)
    extends Param[Map[String, V]](
      parent,
      name,
      doc,
      (all: Map[String, V]) => all.values.forall(isValid))
    with FiresteelParam[Map[String, V]] {

  /** None if the JSON holds something else. */
  protected def valueOf(json: JsonNode): Option[V]

  /** For Java and Python, whose maps are not Scala's. */
  final def w(value: java.util.Map[String, _]): ParamPair[Map[String, V]] =
    w(jsonDecode(Json.mapper.writeValueAsString(value)))

  final override def jsonEncode(value: Map[String, V]): String = {
    val json = Json.mapper
    val all = json.createObjectNode()
    for ((key, own) <- SortedMap(value.toSeq: _*)) all.putPOJO(key, own)
    json.writeValueAsString(all)
  }

  final override def jsonDecode(json: String): Map[String, V] = {
    def refuse: Nothing = throw new IllegalArgumentException(s"$name cannot be $json. $doc")
    val tree = Json.mapper.readTree(json)
    if (!tree.isObject) refuse
    var all = Map.empty[String, V]
    tree.fieldNames.forEachRemaining(key => all += key -> valueOf(tree.get(key)).getOrElse(refuse))
    all
  }
}

private[firesteel] final class FactorsParam(parent: Params, name: String, doc: String)
    extends ByNameParam[Double](parent, name, doc, factor => factor >= 0 && !factor.isInfinite) {
  override protected def valueOf(json: JsonNode): Option[Double] =
    if (json.isNumber) Some(json.doubleValue) else None
}

private[firesteel] final class ShapesParam(parent: Params, name: String, doc: String)
    extends ByNameParam[Array[Int]](
      parent,
      name,
      doc,
      sizes => sizes.nonEmpty && sizes.forall(_ > 0)) {
  override protected def valueOf(json: JsonNode): Option[Array[Int]] = {
    val sizes = Array.tabulate(json.size)(json.path(_: Int))
    if (json.isArray && sizes.forall(_.isInt)) Some(sizes.map(_.intValue)) else None
  }
}

/** Java's maps, for the setters that Java calls. */
private[firesteel] object JavaMaps {
  def toScala[V](map: java.util.Map[String, V]): Map[String, V] = {
    var all = Map.empty[String, V]
    map.forEach((key, value) => all += key -> value)
    all
  }
}

package firesteel.ml.params

import scala.collection.immutable.SortedMap

import com.fasterxml.jackson.databind.JsonNode
import org.apache.spark.ml.param.{BooleanParam, FiresteelParam, Param, ParamPair, Params}

import firesteel.Json
import firesteel.nn.Module
import firesteel.nn.io.ModuleJson

/** Helpers for the traits that declare params. */
private[firesteel] trait ParamHelpers extends Params {

  /**
   * Sets a param's default and returns the param, so that the default stands beside its
   * description.
   */
  private[firesteel] final def withDefault[T, P <: Param[T]](default: T, param: P): P = {
    setDefault[T](param, default)
    param
  }

  /** A string param's value, or `None` if it is unset or empty. */
  private[firesteel] final def nonEmptyValue(param: Param[String]): Option[String] =
    get(param).orElse(getDefault(param)).filter(_.nonEmpty)

  /**
   * The flags that default to true now, but were off in an earlier release whose checkpoints can
   * still be resumed.
   */
  private[firesteel] def flagsOffInOldCheckpoints: Seq[BooleanParam] = Nil

  /**
   * Whether a param differs from its original default. The original default of
   * `flagsOffInOldCheckpoints` is `false`. A checkpoint leaves out the params that do not.
   */
  private[firesteel] final def isChanged(param: Param[_]): Boolean = {
    val any = getParam(param.name)
    if (flagsOffInOldCheckpoints.contains(param)) $(any) == true
    else isSet(any) && get(any).map(any.jsonEncode) != getDefault(any).map(any.jsonEncode)
  }
}

/**
 * The base of the traits that declare setters. Each setter returns the stage as its own class `S`,
 * so that calls can be chained from Java too.
 */
private[firesteel] trait Setters[S] extends Params {
  private[firesteel] final def asStage: S = asInstanceOf[S]

  private[firesteel] final def withParam[T](param: Param[T], value: T): S = {
    try set(param, value)
    catch {
      // Spark's shared params are final, and only their descriptions say which values they allow.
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

/** A param that maps names to values. It is saved as a JSON object with sorted keys. */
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

  /** Reads one value, or returns `None` if the JSON has the wrong type. */
  protected def valueOf(json: JsonNode): Option[V]

  /** Creates a param pair from a Java map, for callers in Java and Python. */
  final def w(value: java.util.Map[String, _]): ParamPair[Map[String, V]] =
    w(jsonDecode(Json.mapper.writeValueAsString(value)))

  final override def jsonEncode(value: Map[String, V]): String = {
    val json = Json.mapper
    val all = json.createObjectNode()
    for ((key, entry) <- SortedMap(value.toSeq: _*)) all.putPOJO(key, entry)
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

/** Multipliers, each 0 or more, by the name of a container, layer or parameter. */
private[firesteel] final class FactorsParam(parent: Params, name: String, doc: String)
    extends ByNameParam[Double](parent, name, doc, factor => factor >= 0 && !factor.isInfinite) {
  override protected def valueOf(json: JsonNode): Option[Double] =
    if (json.isNumber) Some(json.doubleValue) else None
}

/** Shapes by the name of a network's input. */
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

/** Converts the maps that Java callers pass to setters. */
private[firesteel] object JavaMaps {
  def toScala[V](map: java.util.Map[String, V]): Map[String, V] = {
    var all = Map.empty[String, V]
    map.forEach((key, value) => all += key -> value)
    all
  }
}

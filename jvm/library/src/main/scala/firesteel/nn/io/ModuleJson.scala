package firesteel.nn.io

import com.fasterxml.jackson.core.JsonProcessingException
import com.fasterxml.jackson.databind.node.{ArrayNode, ObjectNode}
import com.fasterxml.jackson.databind.JsonNode

import firesteel.Json
import firesteel.nn.{
  Concat,
  Container,
  Engine,
  Graph,
  Join,
  Layer,
  Module,
  Named,
  NamedInput,
  NativeLayer,
  OnEngine,
  Sequential,
  Sum
}

/**
 * Converts modules to and from JSON, which saved stages, checkpoints and the Python package all
 * use.
 *
 * A built-in module has a `type`, and a user's layer has a `class`. A layer has its fields in
 * `options`, and a container has its children in `modules`.
 */
private[firesteel] object ModuleJson {
  private val json = Json.mapper
  private val InputType: String = "Graph.input"

  private val textKeys: Set[String] = Set("type", "class", "name", "engine", "input")
  private val listKeys: Set[String] = Set("modules", "sources", "outputs")

  /**
   * `engines` says whether to include the engines that `Module.on` chose. Saved models and
   * checkpoints leave them out, since that choice depends on the machine.
   */
  def encode(module: Module, engines: Boolean = true): String = toJson(module, engines).toString

  def decode(text: String): Module =
    try fromJson(json.readTree(text))
    catch { case cause: JsonProcessingException => refuse(cause.getOriginalMessage) }

  private[nn] def refuse(problem: String): Nothing = throw new IllegalArgumentException(
    s"The network's description is damaged, or from a newer Firesteel: $problem.")

  private def toJson(module: Module, engines: Boolean): ObjectNode = {
    val node = json.createObjectNode()
    module match {
      case Named(name, inner) =>
        node.put("name", name).setAll[ObjectNode](toJson(inner, engines))
      case OnEngine(engine, inner) =>
        if (engines) node.put("engine", engine.name)
        node.setAll[ObjectNode](toJson(inner, engines))
      case container: Container =>
        val parts = node.put("type", container.getClass.getSimpleName).putArray("modules")
        container.modules.foreach(part => parts.add(toJson(part, engines)))
        addEdges(node, container)
      case layer: NativeLayer =>
        node.put("type", layer.getClass.getSimpleName).replace("options", optionsOf(layer))
      case layer: Layer =>
        node.put("class", layer.getClass.getName).replace("options", optionsOf(layer))
      case NamedInput(name) => node.put("type", InputType).put("input", name)
      case join: Join => node.put("type", join.savedAs)
      case other => throw new IllegalArgumentException(s"$other is no layer and no container.")
    }
    node
  }

  /** Adds a `Graph`'s wiring, which is the numbered `sources` of its modules, and its `outputs`. */
  private def addEdges(node: ObjectNode, container: Container): Unit = container match {
    case graph: Graph =>
      def fill(array: ArrayNode, values: Seq[Int]): Unit = values.foreach(array.add(_))
      val sources = node.putArray("sources")
      graph.sources.foreach(fill(sources.addArray(), _))
      fill(node.putArray("outputs"), graph.outputs)
    case _ =>
  }

  private def fromJson(node: JsonNode): Module = {
    checkKeys(node)
    var result = withoutAnnotations(node)
    if (node.has("engine")) result = result.on(Engine.named(node.get("engine").textValue))
    if (node.has("name")) result = result.named(node.get("name").textValue)
    result
  }

  /**
   * Refuses unknown keys. Ignoring one would leave a default in its place, and give another
   * network.
   */
  private def checkKeys(node: JsonNode): Unit =
    node.fieldNames.forEachRemaining { key =>
      val value = node.get(key)
      val fits =
        if (textKeys(key)) value.isTextual
        else if (listKeys(key)) value.isArray
        else key == "options" && value.isObject
      if (!fits) refuse(s"a module cannot have $value as its '$key'")
    }

  /** The module that the JSON describes, apart from its `name` and its `engine`. */
  private def withoutAnnotations(node: JsonNode): Module = {
    def parts: Seq[Module] = items(node.path("modules")).map(fromJson)
    def layer(name: String, loader: ClassLoader): Module =
      SavedClass.named(name, classOf[Layer], "layer", loader).construct(node.path("options"))
    node.path("type").asText match {
      case "Sequential" => Sequential(parts: _*)
      case "Concat" => Concat(parts: _*)
      case "Sum" => Sum(parts: _*)
      case "Graph" =>
        new Graph(parts, items(node.path("sources")).map(numbers), numbers(node.path("outputs")))
      case InputType => NamedInput(node.path("input").asText)
      // A user's layer has no `type`. Its class may be in a jar that only the thread's loader sees.
      case "" => layer(node.path("class").asText, Thread.currentThread.getContextClassLoader)
      case kind =>
        val join = Join.all.find(_.savedAs == kind)
        join.getOrElse(layer(s"firesteel.nn.$kind", getClass.getClassLoader))
    }
  }

  private def optionsOf(layer: Layer): ObjectNode =
    new SavedClass[Layer](layer.getClass, "layer").optionsOf(layer)

  private def numbers(array: JsonNode): Seq[Int] =
    items(array).map(item => if (item.isInt) item.intValue else refuse(s"$item is no position"))

  private def items(array: JsonNode): Seq[JsonNode] =
    if (array.isArray) (0 until array.size).map(array.get(_: Int))
    else refuse(s"'$array' is no list")
}

package firesteel.ml

import com.fasterxml.jackson.databind.node.ObjectNode
import org.apache.spark.ml.Transformer

import firesteel.Json
import firesteel.ml.params.{NeuralParams, SolverKind}
import firesteel.nn._
import firesteel.nn.io.ModuleJson
import firesteel.nn.layers.LayerOperator
import firesteel.nn.plan.{Names, Node, Wire}
import firesteel.models

/**
 * The JVM methods that the Python package calls, apart from the stages' public ones. It reaches
 * them through Py4J, or through the proxy stages of `firesteel.connect`.
 */
private[firesteel] object PythonApi {
  private val json = Json.mapper

  def decode(text: String): Module = ModuleJson.decode(text)
  def encode(module: Module): String = ModuleJson.encode(module)

  /** An unknown solver gets the general default here, and is rejected later by the param itself. */
  def defaultStepSize(solver: String): Double =
    SolverKind.all.find(_.name == solver).fold(SolverKind.DefaultStepSize)(_.stepSize)

  /** Whether this solver's `maxIter` counts epochs rather than full-batch iterations. */
  def countsEpochs(solver: String): Boolean =
    SolverKind.all.exists(kind => kind.name == solver && kind.countsEpochs)

  /** Builds a network of `firesteel.models`. Only LeNet uses `batchNorm` and `moments`. */
  def reference(name: String, classes: Int, batchNorm: Boolean, moments: String): Module =
    name match {
      case "lenet" =>
        require(
          Moments.byName.contains(moments),
          s"moments must be exponential or batches, but got '$moments'.")
        models.lenet(classes, batchNorm, Moments.byName(moments))
      case "alexnet" => models.alexnet(classes)
      case "googlenetV1" => models.googlenetV1(classes)
      case "googlenetV2" => models.googlenetV2(classes)
      case "resnet18" => models.resnet18(classes)
      case "resnet50" => models.resnet50(classes)
    }

  /** The table of a module's operations. `shapes` is a JSON object with each input's shape by name. */
  def describe(module: Module, shapes: String, batchSize: Int, precision: String): String = {
    val tree = json.readTree(shapes)
    var byName = Map.empty[String, Shape]
    tree.fieldNames.forEachRemaining { name =>
      byName += name -> Shape(json.treeToValue(tree.get(name), classOf[Array[Int]]).toVector: _*)
    }
    if (byName.keySet == Set(Names.Unnamed)) {
      module.describe(byName(Names.Unnamed), batchSize, Precision.named(precision))
    } else module.describeInputs(byName, batchSize, Precision.named(precision))
  }

  /**
   * Describes a model for the ONNX export, as JSON: its inputs, and its layers in execution order
   * with their shapes. A layer's output is numbered by the layer's index, and the network's inputs
   * are numbered -1, -2 and so on.
   */
  def graph(model: Transformer): String = {
    val graph = model.asInstanceOf[FittedModel[_, _]].spec.graph
    def number(wire: Wire): Int = wire match {
      case Wire.FromInput(name) => -1 - graph.inputPosition(name)
      case Wire.FromNode(index) => index
    }
    val preparation = model match {
      case neural: NeuralParams =>
        graph.inputs.find(input => !input.isNamed && !input.isIds).map(neural.preparation)
      case _ => None
    }
    val root = json
      .createObjectNode()
      .put("output", number(graph.outputsOf(Names.Whole).head))
      .putPOJO("means", preparation.toSeq.flatMap(_.means).toArray)
      .putPOJO("deviations", preparation.toSeq.flatMap(_.deviations).toArray)
    val inputs = root.putArray("inputs")
    for (input <- graph.inputs) {
      inputs
        .addObject()
        .put("name", input.name)
        .put("element", input.valueType.element.name)
        .put("sequence", input.valueType.sequence)
        .putPOJO("shape", input.shape.sizes.toArray)
    }
    val nodes = root.putArray("nodes")
    for (node <- graph.nodes) {
      nodes
        .addObject()
        .put("name", node.name)
        .putPOJO("inputs", node.sources.map(number).toArray)
        .putPOJO("inputShape", graph.shapeOf(node.sources.head).sizes.toArray)
        .putPOJO("outputShape", node.shape.sizes.toArray)
        .replace("layer", layerOf(node))
    }
    json.writeValueAsString(root)
  }

  /**
   * A node's type and options. A `Part` is one piece of a layer that runs as several, such as one
   * direction of an LSTM, and a join is a sum, a product or a concatenation.
   */
  private def layerOf(node: Node): ObjectNode = node.operator match {
    case layerOperator: LayerOperator =>
      json.readTree(encode(layerOperator.layer)).asInstanceOf[ObjectNode]
    case part: Part =>
      val layer = json.createObjectNode().put("type", part.kind)
      val options = layer.putObject("options")
      for ((name, value) <- part.options) options.put(name, value)
      layer
    case join => json.createObjectNode().put("type", join.kind)
  }
}

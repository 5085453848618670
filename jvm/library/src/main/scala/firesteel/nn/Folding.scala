package firesteel.nn

import firesteel.nn.plan.{FlatGraph, Input, Names, Node, Wire}
import firesteel.nn.tensors.Affine

/**
 * Finds the layers into whose weights an [[Affine]] map of a network's input or output can be
 * folded, so that the network scores as if the map were a layer. A search gives `None` where that
 * is impossible. Frozen weights and users' layers are never changed.
 *
 * `Standardizer` uses this, so that a model that was trained on standardised values takes and gives
 * raw ones. A `Node` is one layer of the graph, and a `Wire` is a value that passes between layers.
 */
private[firesteel] final class Folding(graph: FlatGraph) {
  import Folding._

  private val output: Wire = graph.outputsOf(Names.Whole).head

  /** The folds that apply `map` to the network's output. */
  def afterOutput(map: Affine): Option[Seq[Fold]] = after(output, map)

  /** The folds that apply `map` to an input before the network reads it. */
  def beforeInput(input: Input, map: Affine): Option[Seq[Fold]] = before(input.wire, map)

  /** Whether only normalisation layers read this input, so that its scale does not matter. */
  def isNormalised(input: Input): Boolean = readers(input.wire).forall(node => Norms(kindOf(node)))

  /**
   * Whether an input is a term of a residual sum, and reaches the output only through layers that
   * have weights.
   */
  def entersResidual(input: Input): Boolean = {
    def reachesOutputUnweighted(wire: Wire): Boolean =
      wire == output || readers(wire).exists(node =>
        node.parameters.isEmpty && reachesOutputUnweighted(node.wire))
    readers(input.wire).exists(kindOf(_) == "Sum") && !reachesOutputUnweighted(input.wire)
  }

  /**
   * The last built-in layer that computes anything, looking past dropout, the pooling of a sequence
   * and the like.
   */
  val lastLayer: Option[Node] = {
    def producerOf(wire: Wire): Option[Node] = wire match {
      case Wire.FromNode(index) =>
        val node = graph.nodes(index)
        if (Commuting(kindOf(node))) producerOf(node.sources.head)
        else Some(node).filter(_.signature.kernel.nonEmpty)
      case _ => None
    }
    producerOf(output)
  }

  /**
   * The folds that apply `map` before a final activation such as `ReLU`. A shift cannot be folded
   * in after such a layer, but it can before.
   */
  def beforeActivation(map: Affine): Option[Seq[Fold]] =
    lastLayer.filter(node => RectifierLike(kindOf(node)) && node.shape.size == map.size)
      .flatMap(node => after(node.sources.head, map))

  /**
   * Walks back from a value to the layers that can apply `map` to it. A value with several readers
   * must not change, since only one of them wants the map.
   */
  private def after(wire: Wire, map: Affine): Option[Seq[Fold]] = wire match {
    case Wire.FromNode(index) if readers(wire).length <= 1 => afterNode(graph.nodes(index), map)
    case _ => None
  }

  /** The folds that apply `map` to one layer's output, in that layer or in those before it. */
  private def afterNode(node: Node, map: Affine): Option[Seq[Fold]] = {
    def source: Wire = node.sources.head
    // A map of another size can serve only if it treats all values alike.
    def over(size: Int): Option[Affine] = if (map.size == size) Some(map) else map.spreadOver(size)
    def pooled: Option[Seq[Fold]] =
      map.spreadOver(graph.shapeOf(source).size).flatMap(after(source, _))
    kindOf(node) match {
      // A shift needs a bias, which is a layer's second parameter.
      case "Linear" | "Conv1d" | "Conv2d" | "BatchNorm" | "LayerNorm"
          if !map.isShifted || node.weights.length > 1 =>
        over(node.shape.channels).map(byChannel => Seq(Fold.OfOutputs(node, byChannel)))
      case "Embedding" | "EmbeddingBag" if !map.isShifted =>
        over(node.table.get.width).map(byColumn => Seq(Fold.OfTable(node, byColumn)))
      case kind if Commuting(kind) => after(source, map)
      case kind if Rectifiers(kind) && !map.isShifted => after(source, map)
      case "MaxPool2d" | "GlobalAvgPool2d" => pooled
      case "AvgPool2d" if !map.isShifted => pooled
      // Scaling any one factor scales the product.
      case "Product" if !map.isShifted => node.sources.flatMap(after(_, map)).headOption
      case "Sum" =>
        // Every term is scaled, and one of them is shifted.
        val ways = node.sources.map { shifted =>
          all(node.sources.map(term => after(term, if (term == shifted) map else map.unshifted)))
        }
        ways.flatten.headOption
      case "Concat" =>
        all(node.sources.map { part =>
          after(part, map.slice(offsetOf(part, node), graph.shapeOf(part).size))
        })
      case _ => None
    }
  }

  /** Walks forward from a value to the layers that can apply `map` as they read it. */
  private def before(wire: Wire, map: Affine): Option[Seq[Fold]] = {
    val nodes = readers(wire)
    if (wire == output || nodes.distinct.length < nodes.length) None
    else all(nodes.map(beforeNode(_, wire, map)))
  }

  /** The folds that make one layer read `map` of the value `wire`, in it or in later layers. */
  private def beforeNode(node: Node, wire: Wire, map: Affine): Option[Seq[Fold]] = {
    def product(byColumn: Affine, bias: Option[Slice]): Option[Seq[Fold]] =
      if (map.isShifted && bias.isEmpty) None else Some(Seq(Fold.OfInputs(node, byColumn, bias)))
    kindOf(node) match {
      case "Linear" | "Conv1d" => product(map, node.weights.lift(1))
      // The third parameter of a recurrent layer is the bias of its input, `bias_ih`.
      case "LSTM" | "GRU" => product(map, node.weights.lift(2))
      // Conv2d, and the gathering of neighbours that starts a Conv1d, pad with zeros. A folded
      // shift would be wrong for that padding, so they take only a scale.
      case "Conv2d" => map.spreadOver(node.weights.head.shape.pixels).flatMap(product(_, None))
      case "Neighbours" if !map.isShifted =>
        val taps = node.shape.size / map.size
        before(node.wire, Affine.scaling(map.scales.flatMap(Array.fill(taps)(_))))
      case kind if Commuting(kind) => before(node.wire, map)
      case kind if Rectifiers(kind) && !map.isShifted => before(node.wire, map)
      case "Sum" =>
        // The sum stays in this term's units, so the other terms are brought to them.
        val others = node.sources.filter(_ != wire).map(after(_, map.inverse.unshifted))
        if (others.contains(None)) None else all(before(node.wire, map) +: others)
      case "Concat" => before(node.wire, map.within(offsetOf(wire, node), node.shape.size))
      case _ => None
    }
  }

  /** The nodes that read a value. One that reads it twice is listed twice. */
  private def readers(wire: Wire): Seq[Node] =
    graph.nodes.flatMap(node => node.sources.filter(_ == wire).map(_ => node))

  /** Where the values of `part` start in the output of a concatenation. */
  private def offsetOf(part: Wire, concat: Node): Int =
    concat.sources.takeWhile(_ != part).map(graph.shapeOf(_).size).sum

  /** The kind of a node's layer, or "" if it is frozen, tied or a user's, and must not change. */
  private def kindOf(node: Node): String = {
    val isFixed = node.signature.kernel.isEmpty || node.signature.sharedAs.nonEmpty ||
      node.parameters.exists(slice => graph.isFrozen(slice.name))
    if (isFixed) "" else node.operator.kind
  }
}

private object Folding {

  /** In inference, these layers commute with an affine map. */
  private val Commuting: Set[String] =
    Set("Identity", "Dropout", "Flatten", "MeanOverSteps", "LastStep")

  /** These commute with a positive scale, but not with a shift. */
  private val Rectifiers: Set[String] = Set("ReLU", "LeakyReLU")

  /** These are close to the identity for values well above 0. */
  private val RectifierLike: Set[String] =
    Rectifiers ++ Set("GELU", "SiLU", "Mish", "Hardswish", "SELU")

  private val Norms: Set[String] = Set("BatchNorm", "LayerNorm")

  /** Joins the folds of all parts, or gives `None` if any part cannot be folded. */
  private def all(parts: Seq[Option[Seq[Fold]]]): Option[Seq[Fold]] =
    if (parts.contains(None)) None else Some(parts.flatten.flatten)
}

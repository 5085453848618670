package firesteel.nn

import scala.collection.mutable

import firesteel.nn.plan.{Scope, Wire}

/**
 * Modules wired in any acyclic way, from one or more inputs to one or more outputs.
 *
 * {{{
 * val hidden = Graph.input.into(Linear(8).named("encode"), ReLU())
 * Graph(Graph.sum(hidden, hidden.into(Linear(8))), hidden.into(Linear(1)))
 * }}}
 *
 * Inside, values are numbered: 0 is `Graph.input`, and `i + 1` is the output of `modules(i)`.
 * `sources(i)` has the values that `modules(i)` reads, and `outputs` has those that the graph
 * gives.
 */
final class Graph private[nn] (
    private[nn] val modules: Seq[Module],
    private[nn] val sources: Seq[Seq[Int]],
    private[nn] val outputs: Seq[Int])
    extends Container {
  require(isOrdered, "A graph's modules may read only values that come before them.")

  /** Whether every module reads only earlier values. Damaged JSON could break that rule. */
  private def isOrdered: Boolean = {
    def known(values: Seq[Int], newest: Int): Boolean =
      values.nonEmpty && values.forall(value => value >= 0 && value <= newest)
    val readsEarlierValues = modules.zip(sources).zipWithIndex.forall {
      case ((_: NamedInput, values), _) => values.isEmpty
      case ((_, values), position) => known(values, position)
    }
    sources.length == modules.length && readsEarlierValues && known(outputs, modules.length)
  }

  private[nn] override def addTo(scope: Scope, inputs: Seq[Wire]): Seq[Wire] = {
    // The wires of each numbered value. A module that is itself a graph may give several.
    val values = mutable.ArrayBuffer(inputs)
    def gathered(numbers: Seq[Int]): Seq[Wire] = {
      val count = numbers.map(values(_).length.toLong).sum
      require(
        count <= Container.MaxModules,
        s"A graph would pass on $count values at once, but the limit is ${Container.MaxModules}.")
      numbers.flatMap(values)
    }
    for ((child, numbers) <- children(scope.path).zip(sources)) {
      values += child.addTo(scope, gathered(numbers))
    }
    gathered(outputs)
  }

  override def equals(other: Any): Boolean = other match {
    case graph: Graph =>
      modules == graph.modules && sources == graph.sources && outputs == graph.outputs
    case _ => false
  }

  override def hashCode: Int = Seq(modules, sources, outputs).hashCode

  override def toString: String = modules.mkString("Graph(", ", ", ")")
}

object Graph {

  /** A value in a graph under construction. Using one twice shares it; nothing is run twice. */
  final class Node private[Graph] (
      private[Graph] val module: Option[Module],
      private[Graph] val sources: Seq[Node]) {

    /** This value, passed through each module in turn. */
    def into(modules: Module*): Node =
      modules.foldLeft(this)((node, next) => new Node(Some(next), Seq(node)))
  }

  /** The graph's input: the output of the module before it, or the network's unnamed input. */
  val input: Node = new Node(None, Nil)

  /**
   * The whole network's input of this name, however deeply the graph is nested. It holds ids if an
   * [[Embedding]] or an [[EmbeddingBag]] reads it, and numbers otherwise.
   */
  def inputNamed(name: String): Node = new Node(Some(NamedInput(name)), Nil)

  /** Concatenates values along their first size, the channels. */
  def concat(first: Node, others: Node*): Node = new Node(Some(Join.Channels), first +: others)

  /** Adds values of the same shape. */
  def sum(first: Node, others: Node*): Node = new Node(Some(Join.Addition), first +: others)

  /** Multiplies values of the same shape, element by element. */
  def product(first: Node, others: Node*): Node =
    new Node(Some(Join.Multiplication), first +: others)

  /**
   * Builds the graph of everything that these outputs need. A module without a name is named by its
   * position in the running order.
   */
  def apply(output: Node, moreOutputs: Node*): Graph = {
    // A node gets its number once all its sources have theirs, which is a topological sort.
    val numbers = mutable.LinkedHashMap(input -> 0)
    // This depth-first search keeps its own stack, because recursion would overflow on a long chain.
    var stack = output :: moreOutputs.toList
    while (stack.nonEmpty) {
      val unnumbered = stack.head.sources.filterNot(numbers.contains).toList
      if (unnumbered.nonEmpty) stack = unnumbered ::: stack
      else {
        numbers.getOrElseUpdate(stack.head, numbers.size)
        stack = stack.tail
      }
    }
    val nodes = numbers.keys.toVector.tail
    new Graph(
      nodes.flatMap(_.module),
      nodes.map(_.sources.map(numbers)),
      (output +: moreOutputs).map(numbers))
  }
}

/** The module behind `Graph.inputNamed`. It gives the network's input of this name. */
private[nn] final case class NamedInput(name: String) extends Module {
  require(name != null && name.nonEmpty, "An input's name must not be empty. Use Graph.input.")

  override def enginesUsed(inherited: Engine): Set[Engine] = Set.empty

  override def addTo(scope: Scope, inputs: Seq[Wire]): Seq[Wire] =
    Seq(Wire.FromInput(name))
}

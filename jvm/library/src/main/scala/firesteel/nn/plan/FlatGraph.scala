package firesteel.nn.plan

import scala.collection.mutable

import firesteel.Messages
import firesteel.nn.{Engine, Shape, Slice}
import firesteel.nn.tensors.{Element, Steps, ValueType}

/** An input of a network, with the type of its rows. */
private[firesteel] final case class Input(name: String, valueType: ValueType) {
  def wire: Wire = Wire.FromInput(name)
  def shape: Shape = valueType.shape
  def isIds: Boolean = valueType.isIds
  def isNamed: Boolean = name != Names.Unnamed
  def title: String = Names.inputTitle(name)
}

/**
 * An [[Operator]] in its place in a [[FlatGraph]].
 *
 * @param weights its slices of the network's weight vector, which leaves embedding tables out
 * @param state its slices of the state vector, which holds what PyTorch calls buffers
 * @param table its embedding table, if it has one
 */
private[firesteel] final case class Node(
    index: Int,
    name: String,
    operator: Operator,
    signature: Signature,
    sources: Seq[Wire],
    weights: Seq[Slice],
    state: Seq[Slice],
    table: Option[Table],
    frozen: Boolean,
    engine: Engine,
    stepMapping: StepMapping) {
  def valueType: ValueType = ValueType(Element.Floats, shape, stepMapping.output)
  def wire: Wire = Wire.FromNode(index)
  def shape: Shape = signature.output
  def title: String = Names.title(name, operator)

  /** Its parameters, whether they lie in the weight vector or in an embedding table. */
  def parameters: Seq[Slice] = weights ++ table.map(_.slice)
  def trains: Boolean = parameters.nonEmpty && !frozen
  def runs(kernelKind: String): Boolean = signature.kernel.exists(_.kind == kernelKind)
}

/**
 * A network as a list of nodes without containers, after shape inference. It adds to a [[Topology]]
 * every value's type, and every parameter's name and place. A [[Plan]] chooses which nodes run.
 *
 * @param shapes the inputs' shapes, by name. One that is left out has one number or id in each row
 * @param frozen the names of the modules and parameters that are not trained
 */
private[firesteel] final class FlatGraph(
    val topology: Topology,
    shapes: Map[String, Shape],
    frozen: Seq[String] = Nil) {

  /** The layout of the weight vector, which holds every parameter but the embedding tables. */
  val weights: FlatVector = new FlatVector
  val state: FlatVector = new FlatVector

  for (name <- shapes.keys if name != Names.Unnamed) {
    require(
      topology.inputs.exists(_.name == name),
      s"A shape is given for '$name', but the network has no input of that name.")
  }

  val inputs: IndexedSeq[Input] = topology.inputs.map { use =>
    val shape = if (use.sequence && use.isIds) Shape(1) else shapes.getOrElse(use.name, Shape(1))
    require(
      !use.sequence || shape.rank == 1,
      s"${Names.inputTitle(use.name)} is a sequence, so its shape is one step's channels, not $shape.")
    val steps = if (use.sequence) Steps.Of(use.name) else Steps.One
    Input(use.name, ValueType(use.element, shape, steps))
  }

  private val added = mutable.ArrayBuffer.empty[Node]
  private var tableCount: Int = 0
  for (placement <- topology.placements) added += bound(placement)

  /** The nodes, in running order. */
  val nodes: IndexedSeq[Node] = added.toVector
  val tables: IndexedSeq[Table] = nodes.flatMap(_.table)

  // `outputsOf` refuses a frozen name that is neither a parameter nor a module.
  for (name <- frozen if !parameters.exists(_.name == name)) topology.outputsOf(name)

  /** The slices of the weight vector and the embedding tables, in the order of their layers. */
  def parameters: Seq[Slice] = nodes.flatMap(_.parameters).distinct

  def isFrozen(name: String): Boolean = frozen.exists(Names.within(name, _))

  def inputPosition(name: String): Int = inputs.indexWhere(_.name == name)

  /** The ids of this input must be below the number of rows of every table that reads it. */
  def idCount(input: Input): Int = tables.filter(_.input == input.name).map(_.count).min

  /** The longest sequence that a row of this input may hold. */
  def longest(input: Input): Int =
    nodes.filter(_.stepMapping.bounds.contains(input.name)).map(
      _.signature.maxSteps).foldLeft(Int.MaxValue)(_ min _)

  def shapeOf(wire: Wire): Shape = typeOf(wire).shape

  def typeOf(wire: Wire): ValueType = wire match {
    case Wire.FromInput(name) => inputs(inputPosition(name)).valueType
    case Wire.FromNode(index) => added(index).valueType
  }

  /** The outputs of the module of this name. */
  def outputsOf(name: String): Seq[Wire] = {
    val outputs =
      if (name == Names.Given) Seq(Wire.FromInput(Names.Unnamed)) else topology.outputsOf(name)
    require(
      outputs.forall(wire => wire.isInstanceOf[Wire.FromNode] || isFloatInput(wire)),
      s"The module '$name' only passes an input on, and gives no numbers. Name a layer after it.")
    outputs
  }

  /** The nodes that must run to compute `outputs`, in running order. */
  def neededBy(outputs: Seq[Wire]): Seq[Node] = {
    val wanted = mutable.Set(outputs: _*)
    for (node <- nodes.reverseIterator if wanted(node.wire)) wanted ++= node.sources
    nodes.filter(node => wanted(node.wire))
  }

  private def isFloatInput(wire: Wire): Boolean =
    inputs.exists(input => input.wire == wire && !input.isIds)

  /** Infers an operator's shapes, and names the layer in the error if they do not suit it. */
  private def bound(placement: Placement): Node = {
    val inputShapes = placement.sources.map(shapeOf)
    try {
      val signature = placement.operator.bind(inputShapes)
      val stepMapping =
        StepMapping.of(placement.operator, signature, placement.sources.map(typeOf(_).steps))
      node(
        placement,
        signature.copy(kernel = signature.kernel.map(stepMapping.applied)),
        stepMapping)
    } catch {
      case cause: IllegalArgumentException =>
        throw new IllegalArgumentException(
          s"${Names.title(placement.name, placement.operator)} cannot take input of shape " +
            s"${inputShapes.mkString(" and ")}. ${Messages.reason(cause)}",
          cause)
    }
  }

  private def node(
      placement: Placement,
      signature: Signature,
      stepMapping: StepMapping): Node = {
    val path = placement.name
    val nodeWeights = signature.parameters.toVector.map { parameter =>
      signature.sharedAs.fold(weights.add(path, parameter))(weights.share(_, parameter))
    }
    val nodeState = signature.state.toVector.map(state.add(path, _))
    val table = signature.table.map(nextTable(placement, _))
    val names = nodeWeights.map(_.name) ++ table.map(_.name)
    Node(
      added.length,
      path,
      placement.operator,
      signature,
      placement.sources,
      nodeWeights,
      nodeState,
      table,
      frozen = if (names.isEmpty) isFrozen(path) else names.forall(isFrozen),
      placement.engine,
      stepMapping)
  }

  private def nextTable(placement: Placement, size: TableShape): Table = {
    val name = Names.join(placement.name, "weight")
    val input = inputs.find(_.wire == placement.sources.head).get
    tableCount += 1
    Table(tableCount - 1, name, size, input.name, isFrozen(name))
  }
}

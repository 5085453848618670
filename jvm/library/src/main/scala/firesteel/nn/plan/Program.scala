package firesteel.nn.plan

import scala.collection.mutable

import firesteel.nn.{Layout, Shape, Tensor}
import firesteel.nn.tensors.{Element, Steps, ValueType}

/** Where a value is held, and in what order. */
private[firesteel] final case class Place(onHeap: Boolean, layout: Layout)

private[firesteel] object Place {
  val Heap: Place = Place(onHeap = true, Layout.RowMajor)

  def native(layout: Layout): Place = Place(onHeap = false, layout)
}

/** A batch that one step makes and others read. The first values are the network's inputs. */
private[firesteel] final case class Value(
    index: Int,
    valueType: ValueType,
    place: Place,
    needsGradient: Boolean) {
  val stepSize: Int = place.layout.rowSize(shape)

  /** Where rows differ in length, that of one step. */
  val rowSize: Int = valueType.steps match {
    case Steps.Fixed(count) => Tensor.length(count, stepSize)
    case _ => stepSize
  }

  def shape: Shape = valueType.shape

  /** Whether it takes a plot of the network's arena. */
  def isBuffered: Boolean = !place.onHeap && !valueType.isIds
}

/** Runs an operation, or without one converts its input to its output's place. */
private[firesteel] final case class Step(
    operation: Option[Operation],
    inputs: Seq[Value],
    output: Value) {
  def nodes: Seq[Node] = operation.toList.flatMap(_.group.nodes)
  def node: Option[Node] = nodes.headOption

  def can(ability: Needs => Boolean): Boolean = operation.exists(own => ability(own.needs))

  /** The inputs that its backward pass reads: all, the first, or none. */
  def reread: Seq[Value] =
    if (!output.needsGradient || !can(_.rereadsInputs)) Nil
    else if (can(_.overwritesInput)) inputs.take(1)
    else inputs

  def rereadsOutput: Boolean = output.needsGradient && can(_.rereadsOutput)
}

/**
 * The steps that run a plan, for training or for inference. A value is converted only for a reader
 * that needs it in another place, and once however many do.
 */
private[firesteel] final class Program(plan: Plan, val training: Boolean, bind: Operation.Binder) {
  val inputs: IndexedSeq[Value] = plan.inputs.zipWithIndex.map { case (input, index) =>
    val needsGradient = training && plan.inputGradient && !input.isIds
    Value(index, input.valueType, Place.Heap, needsGradient)
  }

  private val planned = mutable.ArrayBuffer.empty[Step]
  private val produced = mutable.Map[Wire, Value](plan.inputs.map(_.wire).zip(inputs): _*)
  private val converted = mutable.Map.empty[(Value, Place), Value]
  private val madeBounds = mutable.Map.empty[Value, Value]
  addOperations()

  /** Always in the embedded engine's layout, which the losses read. */
  val outputs: IndexedSeq[Value] = plan.outputs.map(produced).map { value =>
    at(Place.native(Layout.native(value.shape)), value)
  }

  val steps: IndexedSeq[Step] = planned.toVector

  def valueCount: Int = inputs.length + steps.length

  private val lastReaders: Map[Int, Int] =
    steps.flatMap(step => step.inputs.map(_.index -> step.output.index)).toMap

  def isLastReader(step: Step, value: Value): Boolean =
    lastReaders(value.index) == step.output.index

  /** The steps that bring an input in for readers that can all take sparse rows instead. */
  val sparseEntries: Seq[Step] = steps.filter { step =>
    val isEntry = step.operation.isEmpty && step.inputs.head.index < inputs.length
    isEntry && !step.output.valueType.sequence && !step.output.needsGradient && !outputs.contains(
      step.output) &&
    steps.filter(_.inputs.contains(step.output)).forall(_.can(_.takesSparseRows))
  }

  lazy val buffers: Buffers = new Buffers(this)

  private def addOperations(): Unit = {
    val fusion = new Fusion(plan, training)
    val absorbed = mutable.Set.empty[Int]
    for (node <- plan.nodes if !absorbed(node.index)) {
      val operation = bind(fusion.groups(node), produced(node.sources.head))
      val arriving = operation.group.sources.map(produced)
      val bounds = node.stepping.bounds.map(name => boundsOf(produced(Wire.FromInput(name))))
      val all = arriving ++ bounds.filterNot(arriving.contains)
      val placed = all.map(value => at(operation.input(value.shape), value))
      val last = operation.group.last
      absorbed ++= operation.group.nodes.map(_.index)
      produced(last.wire) = add(Some(operation), placed, last.valueType, operation.output)
    }
  }

  /** Ids are their own bounds. */
  private def boundsOf(input: Value): Value =
    if (input.valueType.isIds) input
    else {
      val ids = ValueType(Element.Ids, Shape(1), input.valueType.steps)
      madeBounds.getOrElseUpdate(input, add(None, Seq(input), ids, Place.native(Layout.RowMajor)))
    }

  private def at(wanted: Place, value: Value): Value = {
    val place = if (value.valueType.isIds) Place.native(Layout.RowMajor) else wanted
    if (value.place == place) value
    else converted.getOrElseUpdate(value -> place, add(None, Seq(value), value.valueType, place))
  }

  private def add(
      operation: Option[Operation],
      sources: Seq[Value],
      valueType: ValueType,
      place: Place): Value = {
    val trains = training && operation.exists(_.group.nodes.exists(_.trains))
    val needsGradient = !valueType.isIds && (trains || sources.exists(_.needsGradient))
    val output = Value(inputs.length + planned.length, valueType, place, needsGradient)
    planned += Step(operation, sources, output)
    output
  }
}

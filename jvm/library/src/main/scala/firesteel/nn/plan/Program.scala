package firesteel.nn.plan

import scala.collection.mutable

import firesteel.nn.{Layout, Precision, Shape}
import firesteel.nn.tensors.{Device, Element, ElementType, TensorFormat, ValueType}

/**
 * A [[Plan]] compiled for training or for inference: the list of [[Instruction]]s that a pass runs.
 * Each instruction runs an operation, which is one layer or several fused ones, or converts a value
 * to another [[TensorFormat]]. A value is converted only for a reader that needs it, and only once
 * however many do.
 *
 * @param inBFloat16 the nodes whose operations store their activations in bfloat16
 */
private[firesteel] final class Program private (
    plan: Plan,
    val training: Boolean,
    selector: KernelSelector,
    inBFloat16: Set[Int]) {
  val inputs: IndexedSeq[Value] = plan.inputs.zipWithIndex.map { case (input, index) =>
    val needsGradient = training && plan.inputGradient && !input.isIds
    val elementType = if (input.isIds) ElementType.Ids else selector.floatType
    val format = TensorFormat(elementType, Layout.RowMajor, Device.JvmHeap)
    Value(index, input.valueType, format, needsGradient)
  }

  private val planned = mutable.ArrayBuffer.empty[Instruction]
  private val produced = mutable.Map[Wire, Value](plan.inputs.map(_.wire).zip(inputs): _*)
  private val conversions = mutable.Map.empty[(Value, TensorFormat), Value]
  private val uploadedBounds = mutable.Map.empty[Value, Value]
  addOperations()

  /** The outputs are always in the format of the `native` engine, which the losses read. */
  val outputs: IndexedSeq[Value] = plan.outputs.map(produced).map { value =>
    converted(value, TensorFormat.native(value.shape, selector.precision))
  }

  val instructions: IndexedSeq[Instruction] = planned.toVector

  def valueCount: Int = inputs.length + instructions.length

  private val lastReaders: Map[Int, Int] =
    instructions.flatMap(instruction =>
      instruction.inputs.map(_.index -> instruction.output.index)).toMap

  def isLastReader(instruction: Instruction, value: Value): Boolean =
    lastReaders(value.index) == instruction.output.index

  /** The instructions that copy an input to native memory, where its readers all accept sparse rows. */
  val sparseEntries: Seq[Instruction] = instructions.filter { instruction =>
    val value = instruction.output
    val uploadsInput =
      instruction.operation.isEmpty && instruction.inputs.head.index < inputs.length
    uploadsInput && !value.valueType.sequence && !value.needsGradient && !outputs.contains(value) &&
    instructions.filter(_.inputs.contains(value)).forall(_.can(_.takesSparseRows))
  }

  lazy val buffers: Buffers = new Buffers(this)

  private def addOperations(): Unit = {
    val fusion = new Fusion(plan, training)
    val fused = mutable.Set.empty[Int]
    for (node <- plan.nodes if !fused(node.index)) {
      val selected = selector.select(fusion.groups(node), produced(node.sources.head))
      val operation = if (inBFloat16(node.index)) selected.inBFloat16 else selected
      val sources = operation.group.sources.map(produced)
      val bounds = node.stepMapping.bounds.map(name => boundsOf(produced(Wire.FromInput(name))))
      val read = (sources ++ bounds.filterNot(sources.contains)).map { value =>
        converted(value, operation.inputFormat(value.shape))
      }
      val last = operation.group.last
      fused ++= operation.group.nodes.map(_.index)
      produced(last.wire) = add(Some(operation), read, last.valueType, operation.outputFormat)
    }
  }

  /**
   * The ids from which a kernel learns where each row of a sequence input starts and ends. An input
   * of ids serves as it is, and an input of numbers gets dummy ids.
   */
  private def boundsOf(input: Value): Value =
    if (input.valueType.isIds) input
    else {
      val ids = ValueType(Element.Ids, Shape(1), input.valueType.steps)
      uploadedBounds.getOrElseUpdate(input, add(None, Seq(input), ids, Program.IdFormat))
    }

  private def converted(value: Value, wanted: TensorFormat): Value = {
    val format = if (value.valueType.isIds) Program.IdFormat else wanted
    if (value.format == format) value
    else {
      val source = beforeConversion(value, format)
      conversions.getOrElseUpdate(value -> format, add(None, Seq(source), value.valueType, format))
    }
  }

  /**
   * The value from which one instruction can reach `wanted`. An instruction changes either the
   * element type, or the layout and the device, which it does in float. Changing both takes two
   * instructions.
   */
  private def beforeConversion(value: Value, wanted: TensorFormat): Value =
    Seq(wanted, value.format).find(_.elementType == ElementType.BFloat16) match {
      case Some(narrow) if value.format.copy(elementType = wanted.elementType) != wanted =>
        converted(value, narrow.copy(elementType = selector.floatType))
      case _ => value
    }

  private def add(
      operation: Option[Operation],
      sources: Seq[Value],
      valueType: ValueType,
      format: TensorFormat): Value = {
    val trains = training && operation.exists(_.group.nodes.exists(_.trains))
    val needsGradient = !valueType.isIds && (trains || sources.exists(_.needsGradient))
    val output = Value(inputs.length + planned.length, valueType, format, needsGradient)
    planned += Instruction(operation, sources, output)
    output
  }
}

private[firesteel] object Program {
  private val IdFormat = TensorFormat(ElementType.Ids, Layout.RowMajor, Device.Cpu)

  /** Compiles for this machine. Each layer runs on its chosen engine, if that has its kernel. */
  def apply(plan: Plan, training: Boolean, precision: Precision): Program = {
    val selector = new KernelSelector(precision, followsEngines = true)
    val inFloat = new Program(plan, training, selector, Set.empty)
    val narrowed = if (training) Set.empty[Int] else BFloat16Regions.of(inFloat)
    if (narrowed.isEmpty) inFloat else new Program(plan, training, selector, narrowed)
  }

  /** Compiles for the `native` engine in float, which gives the same instructions on every machine. */
  def portable(plan: Plan, training: Boolean): Program =
    new Program(plan, training, new KernelSelector(Precision.Float, false), Set.empty)
}

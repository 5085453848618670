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
 * @param followsEngines whether layers run on the engines that the user chose, or all on `native`
 */
private[firesteel] final class Program private (
    plan: Plan,
    val training: Boolean,
    precision: Precision,
    followsEngines: Boolean) {
  private val floatType: ElementType = ElementType.of(precision)

  val inputs: IndexedSeq[Value] = plan.inputs.zipWithIndex.map { case (input, index) =>
    val needsGradient = training && plan.needsGradient(input.wire)
    val elementType = if (input.isIds) ElementType.Ids else floatType
    val format = TensorFormat(elementType, Layout.RowMajor, Device.JvmHeap)
    Value(index, input.valueType, format, needsGradient)
  }

  private val planned = mutable.ArrayBuffer.empty[Instruction]
  private val produced = mutable.Map[Wire, Value](plan.inputs.map(_.wire).zip(inputs): _*)
  private val conversions = mutable.Map.empty[(Value, TensorFormat), Value]
  private val uploadedBounds = mutable.Map.empty[Value, Value]
  operations.foreach(addOperation)

  /** The outputs are always in the format of the `native` engine, which the losses read. */
  val outputs: IndexedSeq[Value] = plan.outputs.map(produced).map { value =>
    converted(value, TensorFormat.native(value.shape, precision))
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

  private def operations: Seq[Operation] = {
    val selected = new KernelSelector(plan, training, precision, followsEngines).operations
    if (training) selected else ReducedPrecision(plan, precision, selected)
  }

  /** Adds an operation, after any conversions that its inputs need. */
  private def addOperation(operation: Operation): Unit = {
    val group = operation.group
    val sources = group.sources.map(produced)
    val bounds = group.head.stepMapping.bounds.map(name => boundsOf(produced(Wire.FromInput(name))))
    val read = (sources ++ bounds.filterNot(sources.contains)).map { value =>
      converted(value, operation.inputFormat(value.shape))
    }
    produced(operation.output) =
      add(Some(operation), read, group.last.valueType, operation.outputFormat)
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

  /** A value in the `wanted` format. It adds a conversion unless there is one already. */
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
        converted(value, narrow.copy(elementType = floatType))
      case _ => value
    }

  /** Appends an instruction, and returns the value that it writes. */
  private def add(
      operation: Option[Operation],
      sources: Seq[Value],
      valueType: ValueType,
      format: TensorFormat): Value = {
    val needsGradient = operation match {
      case Some(known) => training && plan.needsGradient(known.output)
      case None => !valueType.isIds && sources.head.needsGradient
    }
    val output = Value(inputs.length + planned.length, valueType, format, needsGradient)
    planned += Instruction(operation, sources, output)
    output
  }
}

private[firesteel] object Program {
  private val IdFormat = TensorFormat(ElementType.Ids, Layout.RowMajor, Device.Cpu)

  /** Compiles for this machine. Each layer runs on its chosen engine, if that has its kernel. */
  def apply(plan: Plan, training: Boolean, precision: Precision): Program =
    new Program(plan, training, precision, followsEngines = true)

  /** Compiles for the `native` engine in float, which gives the same instructions on every machine. */
  def portable(plan: Plan, training: Boolean): Program =
    new Program(plan, training, Precision.Float, followsEngines = false)
}

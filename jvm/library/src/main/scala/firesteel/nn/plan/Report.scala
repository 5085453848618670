package firesteel.nn.plan

import java.util.Locale

import firesteel.nn.{Layout, Precision, Slice}

/** The nanoseconds that each instruction of a program has taken, by the index of its output. */
private[firesteel] final class Timings(val program: Program) {
  val forwardNanos: Array[Long] = new Array(program.valueCount)
  val backwardNanos: Array[Long] = new Array(program.valueCount)

  def forward(instruction: Instruction)(work: => Unit): Unit = add(forwardNanos, instruction, work)
  def backward(instruction: Instruction)(work: => Unit): Unit =
    add(backwardNanos, instruction, work)

  private def add(totals: Array[Long], instruction: Instruction, work: => Unit): Unit = {
    val started = System.nanoTime()
    work
    totals(instruction.output.index) += System.nanoTime() - started
  }
}

/** Formats a plan and its timings as text tables, for `describe` and `timings`. */
private[firesteel] object Report {

  /** Roughly the scratch memory that a thread needs for padded images and Winograd tiles. */
  private val ConvolutionBytes: Long = 2L << 20

  def description(plan: Plan, batchSize: Int, precision: Precision): String = {
    require(batchSize > 0, s"batchSize must be above 0, but got $batchSize.")
    val training = Program(plan, training = true, precision)
    val inference = Program(plan, training = false, precision)
    def memory(program: Program): String = mebibytes(bytes(plan, program, batchSize, precision))

    val header = Seq("Name", "Layer", "Output", "Parameters", "Engine", "Layout")
    val instructions =
      table(header +: training.instructions.map(describe(plan, _)), numeric = Set(3))
    val counts = format(
      "Parameters: %,d. Conversions: %d. Fusions: %d.",
      size(plan.graph.parameters),
      training.instructions.count(_.nodes.isEmpty),
      training.instructions.count(_.nodes.length > 1))
    val tableBytes = size(plan.graph.tables.map(_.slice)) * precision.bytes
    val tables =
      if (tableBytes == 0) ""
      else
        s" Tables take ${mebibytes(tableBytes)} more, of which a task holds the rows that it reads."
    s"$instructions\n$counts\nNative memory for a batch of $batchSize in $precision: " +
      s"about ${memory(training)} to train, ${memory(inference)} to score.$tables"
  }

  def timings(plan: Plan, all: Seq[Timings]): String = {
    val forward = all.map(_.forwardNanos.sum).sum
    val backward = all.map(_.backwardNanos.sum).sum
    def row(name: String, kind: String, forwardNanos: Long, backwardNanos: Long): Seq[String] = Seq(
      name,
      kind,
      format("%,.2f", forwardNanos / 1e6),
      format("%,.2f", backwardNanos / 1e6),
      format("%.1f%%", 100.0 * (forwardNanos + backwardNanos) / (forward + backward).max(1L)))
    val rows = for (timings <- all; instruction <- timings.program.instructions) yield {
      val index = instruction.output.index
      row(
        name(instruction),
        kind(plan, instruction),
        timings.forwardNanos(index),
        timings.backwardNanos(index))
    }
    val header = Seq("Name", "Layer", "Forward ms", "Backward ms", "Share")
    table(header +: rows :+ row("Total", "", forward, backward), numeric = Set(2, 3, 4))
  }

  private def describe(plan: Plan, instruction: Instruction): Seq[String] = {
    val parameters = size(instruction.nodes.flatMap(_.parameters))
    Seq(
      name(instruction),
      kind(plan, instruction),
      instruction.output.valueType.toString,
      if (parameters == 0) "" else format("%,d", parameters),
      instruction.operation.fold("")(_.engine.name),
      if (instruction.output.valueType.isIds) "ids" else instruction.output.format.layout.name)
  }

  /** Estimates the native memory of one batch, with the weights and the kernels' own buffers. */
  private def bytes(plan: Plan, program: Program, batchSize: Int, precision: Precision): Long = {
    // Kernels pack the weights once for inference. Training packs them twice, beside a gradient.
    val weightCopies = if (program.training) 4L else 2L
    val rowElements =
      program.buffers.rowElements + stagedElements(program) + argmaxElements(
        program) + averagedElements(program)
    val elements = rowElements * batchSize + weightCopies * plan.weightCount + foldedWeights(
      program) + winogradWeights(program)
    val scratch = if (plan.nodes.exists(_.runs(Fusion.Conv))) ConvolutionBytes else 0L
    elements * precision.bytes + scratch
  }

  /** The largest row that is reordered on its way to or from the heap. */
  private def stagedElements(program: Program): Long = {
    val conversions = program.instructions.filter(_.nodes.isEmpty).map(instruction =>
      instruction.output +: instruction.inputs)
    val crossing = conversions.filter(_.exists(_.isOnHeap)).flatten
    crossing.filter(_.format.layout != Layout.RowMajor).foldLeft(0L)(_ max _.shape.size.toLong)
  }

  /** Max pooling keeps each maximum's index for its gradient, and after batch norm its value too. */
  private def argmaxElements(program: Program): Long = {
    val alone = program.instructions.filter(_.node.exists(_.runs(Fusion.MaxPool)))
    fusing(program, Fusion.MaxPool).map(2L * _.output.shape.size).sum +
      alone.filter(_.output.needsGradient).map(_.output.shape.size.toLong).sum
  }

  /** The largest output of a convolution that runs before the average pooling that feeds it. */
  private def averagedElements(program: Program): Long =
    fusing(program, Fusion.Conv).foldLeft(0L)(_ max _.output.shape.size.toLong)

  /** A layer into which a batch norm is folded keeps its own scaled weights. */
  private def foldedWeights(program: Program): Long =
    size(fusing(program, Fusion.BatchNorm).flatMap(_.nodes.head.weights))

  /**
   * For inference, most 3x3 and 5x5 filters are kept in Winograd's form, which is larger. This
   * estimates the extra elements.
   */
  private def winogradWeights(program: Program): Long = {
    val convolutions =
      program.instructions.flatMap(_.node).filter(node =>
        !program.training && node.runs(Fusion.Conv))
    val extra = convolutions.filter(
      _.signature.kernel.exists(_.options.contains("strideHeight" -> 1.0))).map { node =>
      node.weights.head.shape.sizes match {
        case Seq(outputs, inputs, side @ (3 | 5), _) if inputs.min(outputs) >= 16 =>
          outputs.toLong * inputs * (6 * side + 9)
        case _ => 0L
      }
    }
    extra.sum
  }

  /** The instructions in which a layer of this kind is fused after another layer. */
  private def fusing(program: Program, kind: String): Seq[Instruction] =
    program.instructions.filter(_.nodes.drop(1).exists(_.runs(kind)))

  private def size(slices: Seq[Slice]): Long = slices.map(_.shape.size.toLong).sum

  private def name(instruction: Instruction): String = instruction.node.fold("")(_.name)

  private def kind(plan: Plan, instruction: Instruction): String = {
    val source = instruction.inputs.head
    def namedInput: Option[Input] = plan.inputs.lift(source.index).filter(_.isNamed)
    if (instruction.nodes.nonEmpty) instruction.nodes.map(_.operator.kind).mkString(" + ")
    else if (namedInput.nonEmpty) s"(input ${namedInput.get.name})"
    else if (source.isOnHeap) "(convert from the heap)"
    else if (source.format.layout != instruction.output.format.layout)
      s"(convert from ${source.format.layout})"
    else s"(convert to ${instruction.output.format.elementType.name})"
  }

  private def mebibytes(bytes: Long): String = format("%,.1f MiB", bytes.toDouble / (1 << 20))

  private def format(pattern: String, values: Any*): String =
    pattern.formatLocal(Locale.ROOT, values: _*)

  private def table(rows: Seq[Seq[String]], numeric: Set[Int]): String = {
    val widths = rows.transpose.map(_.map(_.length).max)
    def padded(cell: String, column: Int): String = {
      val gap = " " * (widths(column) - cell.length)
      if (numeric(column)) gap + cell else cell + gap
    }
    val lines = rows.map(row => row.indices.map(at => padded(row(at), at)).mkString("  "))
    lines.map(_.stripTrailing).mkString("\n")
  }
}

package firesteel.nn.runtime

import scala.collection.mutable

import firesteel.bridge.Native
import firesteel.nn.{DenseTensor, Engine, IdTensor, NativeTensor, Ragged, SequenceTensor, Tensor}
import firesteel.nn.plan.{Backward, Buffers, GradientMode, Instruction, Operation, Replay}
import firesteel.nn.plan.{Timings, Value}
import firesteel.nn.tensors.{RowBlock, Steps}

/**
 * Runs a `Program` on one batch: forward through its [[Instruction]]s, and then backward if it
 * trains. [[Executor]] makes one for each batch. A `buffer` here is the number of the [[Arena]]
 * slot that [[Buffers]] planned for a value or a gradient.
 */
private[nn] final class Pass(executor: Executor, timings: Timings, inputs: Seq[Tensor]) {
  private val program = timings.program
  val buffers: Buffers = program.buffers
  private val runners = executor.runners

  /** The tensors of this pass. These, `uploaded` and `gradients` are indexed by `Value.index`. */
  private val values = new Array[Tensor](program.valueCount)

  /** The handles of ids and of sparse rows, which lie in no buffer. */
  private val uploaded = mutable.Map.empty[Int, Long]
  private lazy val gradients = new Array[Tensor](program.valueCount)

  val rows: Int = inputs.head.rows

  /** The number of sequence steps in the whole batch, or of rows for a value that is no sequence. */
  def stepsOf(steps: Steps): Int = steps match {
    case Steps.One => rows
    case Steps.Fixed(count) => Tensor.length(rows, count)
    case Steps.Of(name) =>
      inputs(
        executor.memory.plan.inputs.indexWhere(_.name == name)).asInstanceOf[Ragged].starts(rows)
  }

  lazy val outputs: IndexedSeq[NativeTensor] = program.outputs.map { output =>
    executor.buffer(this, buffers.values(output.index), output)
  }

  /** The caller fills these before `backward`. */
  lazy val outputGradients: IndexedSeq[NativeTensor] = program.outputs.indices.map { position =>
    executor.buffer(this, buffers.outputGradients(position), program.outputs(position))
  }

  def forward(): Unit = {
    inputs.copyToArray(values)
    for (instruction <- program.instructions) {
      timings.forward(instruction) {
        instruction.operation match {
          case Some(operation) => run(operation, instruction)
          case None => convert(instruction)
        }
      }
      if (!program.training) {
        for (value <- instruction.inputs if program.isLastReader(instruction, value))
          values(value.index) = null
      }
    }
  }

  /** Returns each input's gradient, where the plan asks for it. */
  def backward(): Seq[Option[Tensor]] = {
    for ((output, gradient) <- program.outputs.zip(outputGradients)) contribute(output, gradient)
    for (back <- buffers.backward) {
      back.replays.foreach(replay)
      timings.backward(back.instruction)(propagate(back))
    }
    program.inputs.map(input => Option(gradients(input.index)))
  }

  /** Runs an instruction without an operation: an upload, or a change of format. */
  private def convert(instruction: Instruction): Unit = {
    val source = instruction.inputs.head
    values(source.index) match {
      case ids: IdTensor if source.valueType.isIds =>
        uploaded(instruction.output.index) = executor.uploadIds(source.index, ids)
      case sequences: SequenceTensor if instruction.output.valueType.isIds =>
        uploaded(instruction.output.index) = executor.uploadIds(source.index, sequences.bounds)
      case sequences: SequenceTensor =>
        newOutput(instruction, buffers.values(instruction.output.index)).assign(sequences.steps)
      case block: RowBlock if block.isThin && program.sparseEntries.exists(_ eq instruction) =>
        uploaded(instruction.output.index) =
          executor.uploadSparse(source.index, block.sparse.get, block.values)
      case other => newOutput(instruction, buffers.values(instruction.output.index)).assign(other)
    }
  }

  private def run(operation: Operation, instruction: Instruction): Unit = {
    val output = newOutput(instruction, buffers.values(instruction.output.index))
    val node = operation.group.head
    if (operation.engine == Engine.Scala) {
      runners.callJvm(node)(_.forward(
        values(instruction.inputs.head.index),
        output,
        program.training))
    } else {
      val count = if (node.stepMapping.seesRows) rows else stepsOf(node.stepMapping.arriving)
      val inputHandles = instruction.inputs.map(handleOf).toArray
      val seed = executor.memory.seedOf(node)
      runners.forward(operation, count) { layer =>
        Native.api.forward(layer, count, program.training, seed, inputHandles, handleOf(output))
      }
    }
  }

  /** Computes an activation again that the forward pass dropped to save memory. */
  private def replay(recomputed: Replay): Unit = timings.backward(recomputed.instruction) {
    val layer = runners.handle(recomputed.instruction.operation.get)
    val output = newOutput(recomputed.instruction, recomputed.buffer)
    Native.api.replay(layer, handleOf(recomputed.instruction.inputs.head), handleOf(output))
  }

  /** Runs one instruction's backward pass. */
  private def propagate(back: Backward): Unit = {
    val instruction = back.instruction
    val gradient = gradients(instruction.output.index)
    val written = instruction.inputs.zip(back.gradients).map { case (input, buffer) =>
      if (input.needsGradient) Some(tensor(input, buffer)) else None
    }
    instruction.operation match {
      case None => written.head.foreach(_.assign(gradient))
      case Some(operation) if operation.engine == Engine.Scala =>
        runners.callJvm(operation.group.head) { runner =>
          val input = values(instruction.inputs.head.index)
          runner.backward(input, values(instruction.output.index), gradient, written.head)
        }
      case Some(operation) => propagateNatively(operation, back, gradient, written)
    }
    if (back.mode != GradientMode.Add) {
      for ((input, tensor) <- instruction.inputs.zip(written)) tensor.foreach(contribute(input, _))
    }
  }

  /** Calls a kernel's backward pass. `written` has a tensor for each gradient that is wanted. */
  private def propagateNatively(
      operation: Operation,
      back: Backward,
      gradient: Tensor,
      written: Seq[Option[Tensor]]): Unit = {
    val instruction = back.instruction
    val passed = if (back.mode == GradientMode.OverwriteInput) Nil else instruction.reread
    Native.api.backward(
      runners.handle(operation),
      passed.map(handleOf).padTo(instruction.inputs.length, Native.NoHandle).toArray,
      if (instruction.rereadsOutput) handleOf(instruction.output) else Native.NoHandle,
      handleOf(gradient),
      written.map(_.fold(Native.NoHandle)(handleOf)).toArray,
      back.mode.code,
      executor.memory.gradient.id)
  }

  /** A value's first gradient stays where it is, and later ones are added to it. */
  private def contribute(value: Value, gradient: Tensor): Unit = gradients(value.index) match {
    case null => gradients(value.index) = gradient
    case sum: NativeTensor => sum.add(gradient.asInstanceOf[NativeTensor])
    case sum =>
      val sums = sum.toDense.values
      val terms = gradient.toDense.values
      for (index <- sums.indices) sums(index) += terms(index)
  }

  /** Makes the tensor that an instruction is about to write. */
  private def newOutput(instruction: Instruction, buffer: Option[Int]): Tensor = {
    values(instruction.output.index) = tensor(instruction.output, buffer)
    values(instruction.output.index)
  }

  private def tensor(value: Value, buffer: Option[Int]): Tensor =
    if (value.isBuffered) executor.buffer(this, buffer, value)
    else DenseTensor.zeros(stepsOf(value.valueType.steps), value.shape)

  private def handleOf(value: Value): Long =
    uploaded.getOrElse(value.index, handleOf(values(value.index)))

  /** The planner gives a kernel nothing but native tensors. */
  private def handleOf(tensor: Tensor): Long = tensor.asInstanceOf[NativeTensor].id
}

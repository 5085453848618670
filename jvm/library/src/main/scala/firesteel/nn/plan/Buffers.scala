package firesteel.nn.plan

import scala.collection.mutable

import firesteel.nn.tensors.Steps

/** How a backward pass delivers its first input's gradient. */
private[firesteel] sealed abstract class GradientMode(val code: Int)

private[firesteel] object GradientMode {

  /** The gradient is written to memory of its own. */
  case object Write extends GradientMode(0)

  /** The gradient is added to an earlier one of the same value. */
  case object Add extends GradientMode(1)

  /** The gradient is written over the input itself, which nothing reads afterwards. */
  case object OverwriteInput extends GradientMode(2)
}

/**
 * Activation recomputation: an instruction that runs again for the backward pass, into slot
 * `buffer`.
 */
private[firesteel] final case class Replay(instruction: Instruction, buffer: Option[Int])

/**
 * An instruction's backward pass.
 *
 * @param replays the instructions that must run again first
 * @param gradients an arena slot for each input whose gradient is in native memory
 */
private[firesteel] final case class Backward(
    instruction: Instruction,
    replays: Seq[Replay],
    gradients: Seq[Option[Int]],
    mode: GradientMode)

/**
 * Plans a [[Program]]'s memory by liveness. It walks through the forward and the backward pass as
 * they will run, gives each native value and gradient a numbered slot, and frees that memory for
 * reuse once nothing will read it again. The slots lie in the arena, which is one native allocation
 * for the whole pass (see [[ArenaSlot]]).
 */
private[firesteel] final class Buffers(program: Program) {
  private val arena = new ArenaPlan

  /** For each value that the backward pass reads, the instruction that reads it last. */
  private val lastRereader: Map[Value, Instruction] =
    program.instructions.reverse.flatMap(instruction =>
      rereadBy(instruction).map(_ -> instruction)).toMap

  /**
   * The values that are dropped though the backward pass reads them, with the instructions that
   * write them.
   */
  private val replayed: Map[Value, Instruction] = findReplayed()

  /** Where each value lies at this point of the walk, by its index. */
  private val slotOf: Array[Option[Int]] = Array.fill(program.valueCount)(None)

  /** Where each value's gradient is being summed. */
  private val gradientSlots = mutable.Map.empty[Value, Option[Int]]
  private val restored = mutable.Set.empty[Value]

  program.instructions.foreach(walkForward)

  /** Each value's slot in the forward pass, by the value's index. */
  val values: IndexedSeq[Option[Int]] = slotOf.toVector

  /** The slot of each output's gradient. */
  val outputGradients: IndexedSeq[Option[Int]] =
    if (program.training) program.outputs.map(arena.take) else Vector.empty
  for ((output, buffer) <- program.outputs.zip(outputGradients)) contribute(output, buffer)

  /** The backward pass, in running order. */
  val backward: Seq[Backward] =
    program.instructions.reverse.filter(_.output.needsGradient).map(walkBackward)

  val slots: IndexedSeq[ArenaSlot] = arena.slots

  /** The elements that each region of the arena needs for one row, or one step of a sequence. */
  val extents: Seq[(Steps, Long)] = arena.extents

  /** The elements of all values for one row of a batch. */
  val rowElements: Long =
    extents.map(_._2).sum + program.sparseEntries.map(_.output.rowSize.toLong).sum

  /** A replay needs its input kept, so of two consecutive instructions only the later one replays. */
  private def findReplayed(): Map[Value, Instruction] = {
    val found = mutable.Map.empty[Value, Instruction]
    val sources = mutable.Set.empty[Value]
    for (instruction <- program.instructions.reverseIterator if instruction.can(_.replays)) {
      val inputOutlastsIt =
        lastRereader.get(instruction.inputs.head).exists(_.output.index <= instruction.output.index)
      val wouldBeKept =
        lastRereader.contains(instruction.output) && !program.outputs.contains(instruction.output)
      if (inputOutlastsIt && wouldBeKept && !sources(instruction.output)) {
        found(instruction.output) = instruction
        sources += instruction.inputs.head
      }
    }
    found.toMap
  }

  /** Gives an instruction's output a slot, and frees the inputs that nothing reads again. */
  private def walkForward(instruction: Instruction): Unit = {
    // Sparse rows never have their dense form allocated, so that lies outside the arena.
    if (!program.sparseEntries.exists(_ eq instruction))
      slotOf(instruction.output.index) = arena.take(instruction.output)
    for (value <- instruction.inputs.distinct if program.isLastReader(instruction, value)) {
      if (!lastRereader.contains(value) || replayed.contains(value)) releaseValue(value)
    }
  }

  /** Gives an instruction's input gradients their slots, and frees what it was the last to read. */
  private def walkBackward(instruction: Instruction): Backward = {
    val replays = rereadBy(instruction).flatMap(restore)
    val lastRead = rereadBy(instruction).filter(value => lastRereader(value) eq instruction)
    val first = instruction.inputs.head
    val mode = gradientMode(instruction, inputIsDead = lastRead.contains(first))
    def written(inputs: Seq[Value]): Seq[Option[Int]] =
      inputs.toVector.map(input => if (input.needsGradient) arena.take(input) else None)
    val gradients = mode match {
      case GradientMode.Add => Seq(gradientSlots(first))
      case GradientMode.OverwriteInput => slotOf(first.index) +: written(instruction.inputs.tail)
      case GradientMode.Write => written(instruction.inputs)
    }
    if (mode != GradientMode.Add) {
      for ((input, buffer) <- instruction.inputs.zip(gradients)) contribute(input, buffer)
    }
    arena.release(gradientSlots(instruction.output))
    for (value <- lastRead if value != first || mode != GradientMode.OverwriteInput)
      releaseValue(value)
    Backward(instruction, replays, gradients, mode)
  }

  /** The cheapest way to deliver the first input's gradient that the kernel offers. */
  private def gradientMode(instruction: Instruction, inputIsDead: Boolean): GradientMode = {
    val input = instruction.inputs.head
    if (!input.needsGradient) GradientMode.Write
    else if (instruction.can(_.addsGradient) && gradientSlots.contains(input)) GradientMode.Add
    else if (instruction.can(_.overwritesInput) && inputIsDead && !program.outputs.contains(
        input)) {
      GradientMode.OverwriteInput
    } else GradientMode.Write
  }

  /** The replay that brings a dropped value back, for the first instruction that reads it. */
  private def restore(value: Value): Option[Replay] =
    if (replayed.contains(value) && restored.add(value)) {
      slotOf(value.index) = arena.take(value)
      Some(Replay(replayed(value), slotOf(value.index)))
    } else None

  /**
   * A value's first gradient stays, to be read by the instruction that made it. Later ones are
   * added to it.
   */
  private def contribute(value: Value, buffer: Option[Int]): Unit =
    if (gradientSlots.contains(value)) arena.release(buffer) else gradientSlots(value) = buffer

  private def releaseValue(value: Value): Unit =
    if (!program.outputs.contains(value)) arena.release(slotOf(value.index))

  /** The values of the forward pass that this instruction's backward pass reads. */
  private def rereadBy(instruction: Instruction): Seq[Value] = {
    val inputs = instruction.reread.distinct
    if (instruction.rereadsOutput) inputs :+ instruction.output else inputs
  }
}

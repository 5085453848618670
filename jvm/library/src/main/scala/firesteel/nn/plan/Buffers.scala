package firesteel.nn.plan

import scala.collection.mutable

import firesteel.nn.tensors.Steps

/** How a backward pass delivers its first input's gradient. */
private[firesteel] sealed abstract class Landing(val code: Int)

private[firesteel] object Landing {
  case object Written extends Landing(0)

  /** Added to an earlier gradient of the same value. */
  case object Added extends Landing(1)

  /** Written over the input itself, which nothing reads afterwards. */
  case object OverInput extends Landing(2)
}

/** A step whose output is written again for the backward pass, into this buffer. */
private[firesteel] final case class Replay(step: Step, buffer: Option[Int])

/**
 * A step's backward pass.
 *
 * @param replays what must be made again first
 * @param gradients a buffer for each input's gradient that is native
 */
private[firesteel] final case class Backward(
    step: Step,
    replays: Seq[Replay],
    gradients: Seq[Option[Int]],
    landing: Landing)

/**
 * Gives each native value and gradient of a pass a numbered plot, by walking through the pass as it
 * will run. Its place is given again once nothing will read its contents.
 */
private[firesteel] final class Buffers(program: Program) {
  private val pool = new ArenaPlan

  /** For each value that the backward pass reads, the step that reads it last. */
  private val lastRereader: Map[Value, Step] =
    program.steps.reverse.flatMap(step => rereadBy(step).map(_ -> step)).toMap

  /** The values that are dropped though the backward pass reads them, with their makers. */
  private val replayed: Map[Value, Step] = findReplayed()

  /** Where each value lies at this point of the walk, by its index. */
  private val held: Array[Option[Int]] = Array.fill(program.valueCount)(None)

  /** Where each value's gradient is being summed. */
  private val sums = mutable.Map.empty[Value, Option[Int]]
  private val restored = mutable.Set.empty[Value]

  program.steps.foreach(walkForward)

  /** By value index. */
  val values: IndexedSeq[Option[Int]] = held.toVector

  /** By output position. */
  val outputGradients: IndexedSeq[Option[Int]] =
    if (program.training) program.outputs.map(pool.take) else Vector.empty
  for ((output, buffer) <- program.outputs.zip(outputGradients)) contribute(output, buffer)

  /** In running order. */
  val backward: Seq[Backward] =
    program.steps.reverse.filter(_.output.needsGradient).map(walkBackward)

  val plots: IndexedSeq[Plot] = pool.plots

  /** The elements of each region of the arena, for one of its rows or steps. */
  val extents: Seq[(Steps, Long)] = pool.extents

  /** The elements of all values for one row of a batch. */
  val rowElements: Long =
    extents.map(_._2).sum + program.sparseEntries.map(_.output.rowSize.toLong).sum

  /** A replay reads only what is kept. Where two exclude each other, the later is the cheaper. */
  private def findReplayed(): Map[Value, Step] = {
    val found = mutable.Map.empty[Value, Step]
    val sources = mutable.Set.empty[Value]
    for (step <- program.steps.reverseIterator if step.can(_.replays)) {
      val inputOutlastsIt =
        lastRereader.get(step.inputs.head).exists(_.output.index <= step.output.index)
      val wouldBeKept = lastRereader.contains(step.output) && !program.outputs.contains(step.output)
      if (inputOutlastsIt && wouldBeKept && !sources(step.output)) {
        found(step.output) = step
        sources += step.inputs.head
      }
    }
    found.toMap
  }

  private def walkForward(step: Step): Unit = {
    // Sparse rows never have their dense form allocated, so that lies outside the arena.
    if (!program.sparseEntries.exists(_ eq step)) held(step.output.index) = pool.take(step.output)
    for (value <- step.inputs.distinct if program.isLastReader(step, value)) {
      if (!lastRereader.contains(value) || replayed.contains(value)) releaseValue(value)
    }
  }

  private def walkBackward(step: Step): Backward = {
    val replays = rereadBy(step).flatMap(restore)
    val spent = rereadBy(step).filter(value => lastRereader(value) eq step)
    val first = step.inputs.head
    val landing = landingOf(step, inputIsSpent = spent.contains(first))
    def written(inputs: Seq[Value]): Seq[Option[Int]] =
      inputs.toVector.map(input => if (input.needsGradient) pool.take(input) else None)
    val gradients = landing match {
      case Landing.Added => Seq(sums(first))
      case Landing.OverInput => held(first.index) +: written(step.inputs.tail)
      case Landing.Written => written(step.inputs)
    }
    if (landing != Landing.Added) {
      for ((input, buffer) <- step.inputs.zip(gradients)) contribute(input, buffer)
    }
    pool.release(sums(step.output))
    for (value <- spent if value != first || landing != Landing.OverInput) releaseValue(value)
    Backward(step, replays, gradients, landing)
  }

  private def landingOf(step: Step, inputIsSpent: Boolean): Landing = {
    val input = step.inputs.head
    if (!input.needsGradient) Landing.Written
    else if (step.can(_.addsGradient) && sums.contains(input)) Landing.Added
    else if (step.can(_.overwritesInput) && inputIsSpent && !program.outputs.contains(input)) {
      Landing.OverInput
    } else Landing.Written
  }

  /** The replay that brings a dropped value back, for the first step that reads it. */
  private def restore(value: Value): Option[Replay] =
    if (replayed.contains(value) && restored.add(value)) {
      held(value.index) = pool.take(value)
      Some(Replay(replayed(value), held(value.index)))
    } else None

  /** A value's first gradient stays, to be read by the step that made it. Others are added to it. */
  private def contribute(value: Value, buffer: Option[Int]): Unit =
    if (sums.contains(value)) pool.release(buffer) else sums(value) = buffer

  private def releaseValue(value: Value): Unit =
    if (!program.outputs.contains(value)) pool.release(held(value.index))

  private def rereadBy(step: Step): Seq[Value] = {
    val inputs = step.reread.distinct
    if (step.rereadsOutput) inputs :+ step.output else inputs
  }
}

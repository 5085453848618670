package firesteel.train.rounds

import firesteel.nn.runtime.UpdateRule
import firesteel.train.ResultSizes
import firesteel.train.rounds.BatchAssignment.ceiling

/**
 * How `count` dense weights are cut for [[Slices]], and who sends what. It follows from sizes
 * alone.
 */
private[rounds] final class SliceLayout(count: Int, workers: Int, rule: UpdateRule)
    extends Serializable {
  import SliceLayout._

  private val memoryBytes: Long = if (rule.slots == 0) 0 else 2

  /** Adam's squares span so many rounds that one worker's serve for all. A velocity does not. */
  private val hasOneSender: Boolean = rule.kernel.kind == "adam"

  /** What goes to each executor, and the most that one worker or all merges send. */
  val startBytes: Long = (4 + memoryBytes) * count
  val changeBytes: Long = (2 + memoryBytes) * count

  /** What all workers send. */
  val unmergedBytes: Long =
    (2L * workers + memoryBytes * (if (hasOneSender) 1 else workers)) * count

  /** The tasks that merge changes; 0 if the driver does that sooner than they could start. */
  val merges: Int =
    if (unmergedBytes <= StraightBytes) 0
    else {
      val forIntake = ceiling(unmergedBytes, MergedBytes).min(4L * workers)
      forIntake.max(ceiling(changeBytes, ArrivingBytes)).max(2L).toInt
    }

  /** Of each slice but the last. Each merge gets as many of them. */
  val length: Int = {
    val tasks = merges.max(1).toLong
    ceiling(
      count.toLong,
      ceiling(ceiling(count.toLong, MaxLength), tasks).max(1L) * tasks).max(1L).toInt
  }

  /** The bytes of each array that the driver keeps: weights, their lead, and any memory. */
  def keptArrays: Seq[Long] = starts.flatMap(_ => Seq(4L, 2L, memoryBytes).map(_ * length))

  def starts: IndexedSeq[Int] = 0 until count by length

  /** Table rows, or a low limit, can make even small changes too much for the driver to take in. */
  def mergesBeside(rowBytes: Long, straightBytes: Long): Int =
    merges.max(if (ResultSizes.onTheWire(rowBytes + unmergedBytes, workers) > straightBytes) 1
    else 0)

  /** `turn` is a random number for the round. */
  def sendsMemory(worker: Int, slice: Int, turn: Long): Boolean =
    !hasOneSender || Math.floorMod(turn + slice, workers) == worker
}

private object SliceLayout {

  /** In 16 bits just under 1 MiB, so that a slice's arrays and its broadcast fill G1's regions. */
  private val MaxLength: Long = 523000

  private val StraightBytes: Long = 16L << 20

  /** What a merge takes in, unless that would make too many small blocks of the shuffle. */
  private val MergedBytes: Long = 64L << 20

  /** The most that one merge sends to the driver: the steps and the memory of two slices. */
  val ArrivingBytes: Long = 2 * 4 * MaxLength
}

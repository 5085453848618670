package firesteel.train.rounds

import firesteel.nn.runtime.UpdateRule
import firesteel.train.ResultSizes
import firesteel.train.rounds.BatchAssignment.ceiling

/**
 * Decides how [[SlicedDeltaAveraging]] cuts the `count` trained weights outside embedding tables
 * into slices, how many tasks average them, and which workers send optimizer state. All of that
 * follows from sizes alone. A delta is the change in a worker's weights over one round.
 */
private[rounds] final class SliceLayout(count: Int, workers: Int, rule: UpdateRule)
    extends Serializable {
  import SliceLayout._

  /** At most one value of optimizer state travels with each weight, in bfloat16. */
  private val stateBytesPerWeight: Long = if (rule.slots == 0) 0 else 2

  /**
   * Adam's second moment changes so slowly that one worker's copy serves for all. SGD's velocity
   * does not, so every worker sends it.
   */
  private val hasOneSender: Boolean = rule.kernel.kind == "adam"

  /** The bytes that are broadcast to each executor: the weights in float, and the state in bfloat16. */
  val startBytes: Long = (4 + stateBytesPerWeight) * count

  /** The most bytes that one worker sends, which is also the size of the averaged result. */
  val deltaBytes: Long = (2 + stateBytesPerWeight) * count

  /** The bytes that all workers send together. */
  val unmergedBytes: Long =
    (2L * workers + stateBytesPerWeight * (if (hasOneSender) 1 else workers)) * count

  /**
   * The number of tasks that average the deltas. It is 0 if they are so small that the driver can
   * do it sooner than such tasks could start.
   */
  val merges: Int =
    if (unmergedBytes <= MaxDirectBytes) 0
    else {
      // The first count bounds what a task reads, and the second what it sends to the driver.
      val forIntake = ceiling(unmergedBytes, MergedBytes).min(4L * workers)
      forIntake.max(ceiling(deltaBytes, ArrivingBytes)).max(2L).toInt
    }

  /** The length of every slice but the last, chosen so that each averaging task gets equally many. */
  val length: Int = {
    val tasks = merges.max(1).toLong
    ceiling(
      count.toLong,
      ceiling(ceiling(count.toLong, MaxLength), tasks).max(1L) * tasks).max(1L).toInt
  }

  /**
   * The bytes of each array that the driver keeps. A slice has weights in float, and look-ahead
   * offsets and optimizer state in bfloat16.
   */
  def keptArrays: Seq[Long] = starts.flatMap(_ => Seq(4L, 2L, stateBytesPerWeight).map(_ * length))

  /** The offset of each slice in the weights. */
  def starts: IndexedSeq[Int] = 0 until count by length

  /**
   * The number of averaging tasks in one round. Embedding rows, or a low limit on results, can make
   * even small deltas too much to send directly to the driver.
   */
  def mergesBeside(rowBytes: Long, maxDirectBytes: Long): Int =
    merges.max(if (ResultSizes.serialized(rowBytes + unmergedBytes, workers) > maxDirectBytes) 1
    else 0)

  /**
   * Whether this worker sends the optimizer state of this slice. If one sender is enough, the
   * workers take the slices in rotation, from an offset `turn` that is random in each round.
   */
  def sendsOptimizerState(worker: Int, slice: Int, turn: Long): Boolean =
    !hasOneSender || Math.floorMod(turn + slice, workers) == worker
}

private object SliceLayout {

  /**
   * The most weights in a slice. That is just under 1 MiB in bfloat16. The G1 garbage collector
   * gives a large array whole regions of 1 MiB or more, so a slightly longer slice would waste most
   * of one.
   */
  private val MaxLength: Long = 523000

  /** Up to this many bytes of deltas go directly to the driver. */
  private val MaxDirectBytes: Long = 16L << 20

  /**
   * The bytes that one averaging task should read, unless that would make too many small shuffle
   * blocks.
   */
  private val MergedBytes: Long = 64L << 20

  /** The most that one averaging task sends to the driver: the deltas and the state of two slices. */
  val ArrivingBytes: Long = 2 * 4 * MaxLength
}

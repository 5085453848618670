package firesteel.train.rounds

import firesteel.train.rounds.BatchAssignment.ceiling

/** How `count` dense weights are cut for [[Slices]]. It changes no bit of a result. */
private[rounds] final class SliceLayout(count: Int, workers: Int, slots: Int) {
  import SliceLayout._

  private val memoryBytes: Long = if (slots == 0) 0 else 2

  /** What goes to each executor, and what each worker sends. */
  val startBytes: Long = (4 + memoryBytes) * count
  val changeBytes: Long = (2 + memoryBytes) * count

  /** The tasks that merge changes; 0 if the driver does that sooner than they could start. */
  val merges: Int =
    if (workers * changeBytes <= StraightBytes) 0
    else ceiling(
      workers * changeBytes,
      MergedBytes).min(4L * workers).max(ceiling(changeBytes, ArrivingBytes)).max(2L).toInt

  /** Of each slice but the last. Each merge gets as many of them. */
  val length: Int = {
    val tasks = merges.max(1).toLong
    ceiling(
      count.toLong,
      ceiling(ceiling(count.toLong, MaxLength), tasks).max(1L) * tasks).max(1L).toInt
  }

  def starts: IndexedSeq[Int] = 0 until count by length
}

private object SliceLayout {

  /** Just under one piece of a broadcast, which then fills the collector's regions evenly. */
  private val MaxLength: Long = 680000

  private val StraightBytes: Long = 16L << 20

  /** What a merge takes in, unless that would make too many small blocks of the shuffle. */
  private val MergedBytes: Long = 64L << 20

  /** The most that one merge sends to the driver. */
  val ArrivingBytes: Long = 8L << 20
}

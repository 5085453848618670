package firesteel.train

/**
 * The bytes that a fit holds and moves, and the heap that they take at their peak.
 *
 * @param held by the driver between jobs, with whatever it broadcasts
 * @param shipped to every executor
 * @param inTask what a task needs for a while, beside its result
 * @param idBytes of the table rows' ids, which all tasks of a job send to the driver
 * @param slices if the dense weights travel so, in which case the solver frees the first ones
 */
private[firesteel] final case class Footprint(
    held: Long,
    shipped: Long,
    results: ResultSizes,
    inTask: Long = 0,
    idBytes: Long = 0,
    slices: Option[Footprint.Slices] = None) {
  import Footprint._

  /** The least that `spark.driver.maxResultSize` may be. */
  def largestResult: Long =
    ResultSizes.onTheWire(
      results.merged + ofSlices(_.returned),
      1).max(ResultSizes.onTheWire(idBytes, 1))

  /** For a driver whose executors are elsewhere. */
  def onDriver(heap: HeapLayout, maxResultBytes: Long): Long =
    // Spark's cache counts each slice beside its bytes, and moves to disk what is over half of the heap.
    sending(heap) + ofSlices(_.sent).min(heap.size / 4) +
      CopiesOnArrival * (arriving(maxResultBytes) + ofSlices(_.arrivingAtOnce))

  /** `slots` is the number of tasks that it runs at once. */
  def onExecutor(heap: HeapLayout, slots: Int, maxResultBytes: Long): Long = {
    val running = slots.min(results.tasks)
    val received = shipped + running * results.growing
    val fanIns = OrderedMerge.fanIns(results, maxResultBytes)
    // From other executors, a merge may get its results in any order.
    val merging = fanIns.headOption.fold(0L) { fanIn =>
      results.tasks.min(slots * fanIn) * results.each + merges(slots, fanIn) * 2 * results.joined
    }
    val leaving = CopiesOnLeaving * arriving(maxResultBytes).min(running * results.merged)
    val working = Seq(running * results.each, merging, inOneMerge, leaving).max
    // A task keeps the slices that it has read from leaving the cache.
    received + heap.inPieces(received) + 2 * ofSlices(_.sent) + running * inTask + working
  }

  /** In local mode, where tasks share what is broadcast, and merges get results in order. */
  def inOneJvm(heap: HeapLayout, slots: Int, maxResultBytes: Long): Long = {
    val running = slots.min(results.tasks)
    val fanIns = OrderedMerge.fanIns(results, maxResultBytes)
    val merging = fanIns.headOption.fold(0L)(merges(slots, _) * 3 * results.merged)
    val returning = (Chunked + CopiesOnArrival) * arriving(maxResultBytes)
    val working = Seq(running * results.each, merging, inOneMerge, returning).max
    // Spark drops a value that does not fit its cache beside its own pieces, and reads it again.
    val reread = if (shipped > heap.size / 6) shipped else 0L
    val sliced =
      ofSlices(own => own.sent + own.returned + (Chunked + CopiesOnArrival) * own.arrivingAtOnce)
    sending(heap) + sliced + reread + running * inTask + working
  }

  /** Beside slices, one task merges the table rows of all workers. */
  private def inOneMerge: Long = ofSlices(_ => results.tasks * results.growing + results.joined)

  private def ofSlices(bytes: Slices => Long): Long = slices.fold(0L)(bytes)

  private def sending(heap: HeapLayout): Long = {
    val tableRows = results.tasks * results.growing
    held + ofSlices(_.arrays.map(heap.slack).sum) + tableRows + heap.inPieces(shipped + tableRows)
  }

  private def arriving(maxResultBytes: Long): Long = {
    val straight = results.inParts(results.tasks).min(OrderedMerge.straightBytes(maxResultBytes))
    straight.max(results.merged)
  }

  private def merges(slots: Int, fanIn: Int): Int = slots.min((results.tasks + fanIn - 1) / fanIn)
}

private[firesteel] object Footprint {

  /** The bytes that are broadcast slice by slice, that come back, and of each array that is held. */
  final case class Slices(sent: Long, returned: Long, arrivingAtOnce: Long, arrays: Seq[Long])

  /** Spark serialises a result in chunks of 1 MiB, and each may fill two of G1's regions. */
  private val Chunked: Int = 2

  /** The value, its bytes, and those again with the task's metrics. */
  private val CopiesOnLeaving: Int = 1 + 2 * Chunked

  /** What was fetched, the value's bytes, and the value. */
  private val CopiesOnArrival: Int = 1 + Chunked + 1
}

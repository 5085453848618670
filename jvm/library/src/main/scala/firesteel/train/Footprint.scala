package firesteel.train

/**
 * An estimate of the bytes that a fit keeps and transfers. Each solver makes one for
 * [[MemoryCheck]]. Its methods turn those into the peak heap usage of each JVM, including the
 * copies that Spark makes while it serialises.
 *
 * @param driverBytes what the driver keeps between jobs, including the values that it broadcasts
 * @param broadcastBytes what is broadcast to every executor
 * @param results the sizes of the tasks' results
 * @param taskBytes the temporary memory of one task, apart from its result
 * @param idBytes the ids of embedding rows, which all tasks of a job send to the driver
 * @param slices set if the weights outside embedding tables are sent in slices, as
 *   `SlicedDeltaAveraging` does. The solver then frees the initial weights
 */
private[firesteel] final case class Footprint(
    driverBytes: Long,
    broadcastBytes: Long,
    results: ResultSizes,
    taskBytes: Long = 0,
    idBytes: Long = 0,
    slices: Option[Footprint.SliceTraffic] = None) {
  import Footprint._

  /** The smallest `spark.driver.maxResultSize` that the fit can run with. */
  def largestResult: Long =
    ResultSizes.serialized(
      results.merged + ofSlices(_.returned),
      1).max(ResultSizes.serialized(idBytes, 1))

  /** The peak heap usage of a driver whose executors are other JVMs. */
  def onDriver(heap: HeapLayout, maxResultBytes: Long): Long =
    // Spark's cache counts each slice as well as its serialised bytes, and moves whatever exceeds
    // half of the heap to disk.
    sending(heap) + ofSlices(_.sent).min(heap.size / 4) +
      CopiesOnArrival * (arriving(maxResultBytes) + ofSlices(_.arrivingAtOnce))

  /** The peak heap usage of an executor that runs `slots` tasks at once. */
  def onExecutor(heap: HeapLayout, slots: Int, maxResultBytes: Long): Long = {
    val running = slots.min(results.tasks)
    val received = broadcastBytes + running * results.growing
    val fanIns = OrderedTreeReduce.fanIns(results, maxResultBytes)
    // A merging task may receive results from other executors in any order, so it may hold all.
    val merging = fanIns.headOption.fold(0L) { fanIn =>
      results.tasks.min(slots * fanIn) * results.each + merges(slots, fanIn) * 2 * results.joined
    }
    val leaving = CopiesOnLeaving * arriving(maxResultBytes).min(running * results.merged)
    val working = Seq(running * results.each, merging, inOneMerge, leaving).max
    // The slices that a task has read cannot be evicted from the cache while it runs.
    received + heap.broadcastSize(received) + 2 * ofSlices(_.sent) + running * taskBytes + working
  }

  /**
   * The peak heap usage in local mode, where tasks share broadcast values with the driver, and
   * merging tasks receive results in order.
   */
  def inOneJvm(heap: HeapLayout, slots: Int, maxResultBytes: Long): Long = {
    val running = slots.min(results.tasks)
    val fanIns = OrderedTreeReduce.fanIns(results, maxResultBytes)
    val merging = fanIns.headOption.fold(0L)(merges(slots, _) * 3 * results.merged)
    val returning = (ChunkOverhead + CopiesOnArrival) * arriving(maxResultBytes)
    val working = Seq(running * results.each, merging, inOneMerge, returning).max
    // If a broadcast value and its serialised pieces do not both fit in the cache, Spark drops the
    // value and deserialises it again.
    val reread = if (broadcastBytes > heap.size / 6) broadcastBytes else 0L
    val sliced =
      ofSlices(traffic =>
        traffic.sent + traffic.returned + (ChunkOverhead + CopiesOnArrival) * traffic.arrivingAtOnce)
    sending(heap) + sliced + reread + running * taskBytes + working
  }

  /**
   * The bytes of the single task that merges the embedding rows of all workers, when the other
   * weights are sent in slices.
   */
  private def inOneMerge: Long = ofSlices(_ => results.tasks * results.growing + results.joined)

  private def ofSlices(bytes: SliceTraffic => Long): Long = slices.fold(0L)(bytes)

  /** What the driver holds while it broadcasts. */
  private def sending(heap: HeapLayout): Long = {
    val tableRows = results.tasks * results.growing
    driverBytes + ofSlices(_.arrays.map(heap.slack).sum) + tableRows + heap.broadcastSize(
      broadcastBytes + tableRows)
  }

  /** The bytes of results that reach the driver at once. */
  private def arriving(maxResultBytes: Long): Long = {
    val straight =
      results.inParts(results.tasks).min(OrderedTreeReduce.maxDirectBytes(maxResultBytes))
    straight.max(results.merged)
  }

  /** The number of merging tasks that run at once, if each merges `fanIn` results. */
  private def merges(slots: Int, fanIn: Int): Int = slots.min((results.tasks + fanIn - 1) / fanIn)
}

private[firesteel] object Footprint {

  /**
   * The traffic of weights that travel in slices.
   *
   * @param sent the bytes that are broadcast in a round
   * @param returned the bytes that come back to the driver in a round
   * @param arrivingAtOnce the most of those that the driver is receiving at any one time
   * @param arrays the size of each array that the driver keeps
   */
  final case class SliceTraffic(sent: Long, returned: Long, arrivingAtOnce: Long, arrays: Seq[Long])

  /** Spark serialises a result in chunks of 1 MiB, and each chunk may occupy two G1 regions. */
  private val ChunkOverhead: Int = 2

  /**
   * An executor holds a result, its serialised bytes, and those bytes again with the task's
   * metrics.
   */
  private val CopiesOnLeaving: Int = 1 + 2 * ChunkOverhead

  /** The driver holds the fetched block, the result's serialised bytes, and the result. */
  private val CopiesOnArrival: Int = 1 + ChunkOverhead + 1
}

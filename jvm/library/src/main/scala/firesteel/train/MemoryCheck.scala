package firesteel.train

import org.apache.spark.SparkContext
import org.apache.spark.ml.classification.FiresteelShim
import org.slf4j.LoggerFactory

import firesteel.nn.plan.Table
import firesteel.nn.tensors.Heap
import firesteel.task.{ClusterSettings, NetworkSpec}

/**
 * Checks, before training starts, that a fit has enough heap on the driver and the executors, and
 * that its results are within `spark.driver.maxResultSize`.
 *
 * Most copies of the weights are made on Spark's own threads, where running out of memory hangs the
 * job or ends the JVM, so it is better to refuse the fit. Cached rows never cause a refusal,
 * because Spark spills them to disk as its cache fills.
 */
private[firesteel] final class MemoryCheck private[train] (
    context: SparkContext,
    spec: NetworkSpec,
    model: ModelFootprint)
    extends AutoCloseable {
  import MemoryCheck._

  private val settings = new ClusterSettings(context.getConf)
  private val maxResultBytes = settings.maxResultBytes
  private val cachedBefore: Long = cachedNow
  private val driver = new DriverHeap(() => if (context.isLocal) cachedNow else 0L)

  /**
   * The first check, before any weight is allocated or any row is read. `minimum` is the solver's
   * footprint with a single task.
   */
  def requireRoom(minimum: Footprint): Unit = {
    val total = model.addTo(minimum, _ => 0L)
    val bytes = onDriver(total, slots = 1)
    val mayGetTight = 4 * bytes + driver.others > DriverHeap.usable(Heap.size)
    if (isSignificant(bytes, Heap.size) && bytes < Heap.size && mayGetTight) driver.measure()
    refuse(driverShortage(bytes, cache = 0L).orElse(resultShortage(total)))
    driver.claim(bytes)
  }

  /**
   * The second check, once the rows and tasks have been counted.
   *
   * @param scored the rows that jobs score without training on them, such as validation rows
   * @param cachedBytes the bytes of rows that must stay in Spark's cache
   * @param optionalBytes the bytes of further rows, which may be cached in memory or on disk
   * @param footprint the solver's footprint, given how many rows of each embedding table it reads
   * @return whether `optionalBytes` fit in memory too
   */
  def requireRoom(
      training: TrainingData,
      scored: Option[TrainingData],
      cachedBytes: Long,
      optionalBytes: Long = 0)(
      footprint: (Table => Long) => Footprint): Boolean = {
    val cores = FiresteelShim.executorCores(context)
    val slots = settings.tasksOn(if (cores.isEmpty) context.defaultParallelism else cores.max)
    def total(read: TrainingData => Table => Long): Footprint =
      model.addTo(footprint(read(training)), scored.fold((_: Table) => 0L)(read))
    val room = FiresteelShim.heapCaches(context).map(_.room).foldLeft(Long.MaxValue)(_ min _)
    def cacheWith(rowBytes: Long): Long = (cachedBefore + rowBytes / cores.length.max(1)).min(room)
    def shortage(all: Footprint, cache: Long): Option[String] =
      driverShortage(onDriver(all, slots), cache)
        .orElse(executorShortage(all, training.executorHeap, slots, cache))
        .orElse(resultShortage(all))
    // Counting the distinct ids costs a Spark job, so it is done only if an upper bound fails.
    val bound = total(data => table => data.idsFor(table, spec).min(table.count.toLong))
    val needsExactCount =
      spec.plan.trainedTables.nonEmpty && shortage(bound, cacheWith(cachedBytes)).nonEmpty
    val all = if (needsExactCount) total(distinctRows) else bound
    refuse(shortage(all, cache = 0L))
    val crowding = shortage(all, cacheWith(cachedBytes))
    for (cause <- crowding) {
      LoggerFactory.getLogger("firesteel.train").warn(
        s"Memory may run out beside the cached rows. Training ${model.weights} weights $cause")
    }
    driver.claim(onDriver(all, slots))
    optionalBytes == 0 || (crowding.isEmpty && shortage(
      all,
      cacheWith(cachedBytes + optionalBytes)).isEmpty)
  }

  override def close(): Unit = driver.close()

  private def distinctRows(data: TrainingData): Table => Long = {
    lazy val ids = data.lookedUpIds(spec)
    table => ids(spec.plan.trainedTables.indexOf(table)).length.toLong
  }

  private def onDriver(all: Footprint, slots: Int): Long = {
    val training =
      if (context.isLocal) all.inOneJvm(HeapLayout.current, slots, maxResultBytes)
      else all.onDriver(HeapLayout.current, maxResultBytes)
    training.max(model.outsideTraining(all, HeapLayout.current))
  }

  /** The end of an error message if results are too large for the driver, or else `None`. */
  private def resultShortage(all: Footprint): Option[String] =
    if (all.largestResult <= maxResultBytes) None
    else {
      val needed = mebibytes(all.largestResult)
      Some(
        s"sends the driver results of up to $needed MiB, more than spark.driver.maxResultSize " +
          s"allows. Set that to ${needed}m or more, or train fewer weights at once.")
    }

  /** The end of an error message if the driver lacks heap, or `None` if there is room. */
  private def driverShortage(bytes: Long, cache: Long): Option[String] = {
    val driverCache = if (context.isLocal) cache else 0L
    if (!isSignificant(bytes, Heap.size) || driver.holds(bytes + driverCache)) None
    else {
      val place = if (context.isLocal) "the driver, which runs the tasks too" else "the driver"
      Some(lackOfHeap(place, bytes, driverCache + driver.others, Heap.size, "spark.driver.memory"))
    }
  }

  /** The end of an error message if an executor lacks heap, or `None` if there is room. */
  private def executorShortage(
      all: Footprint,
      heap: HeapLayout,
      slots: Int,
      cache: Long): Option[String] = {
    val bytes = all.onExecutor(heap, slots, maxResultBytes)
    val others = cache + DriverHeap.SparkOverhead
    val fits = !isSignificant(bytes, heap.size) || bytes + others <= DriverHeap.usable(heap.size)
    if (context.isLocal || fits) None
    else Some(lackOfHeap("an executor", bytes, others, heap.size, "spark.executor.memory"))
  }

  private def refuse(shortage: Option[String]): Unit =
    for (cause <- shortage) {
      throw new IllegalStateException(s"Training ${model.weights} weights $cause")
    }

  /** The bytes of cached rows on the executor that has the most. */
  private def cachedNow: Long = FiresteelShim.heapCaches(context).map(_.rows).foldLeft(0L)(_ max _)
}

private object MemoryCheck {

  /** A need below a sixteenth of the heap is normal for any Spark job, and is never refused. */
  private def isSignificant(bytes: Long, heap: Long): Boolean = bytes > heap / 16

  private def lackOfHeap(
      place: String,
      bytes: Long,
      others: Long,
      heap: Long,
      setting: String): String = {
    // The advice leaves a margin, because a larger heap also has larger G1 regions and a larger
    // Spark cache, and may hold back a survivor space.
    val enough = mebibytes((bytes + others) * 3 / 2)
    s"needs at least ${mebibytes(bytes)} MiB of heap on $place. Other data takes " +
      s"${mebibytes(others)} MiB of its ${heap >> 20}, and a fifth must stay free. Raise " +
      s"$setting to about ${enough}m, or make the network smaller."
  }

  private def mebibytes(bytes: Long): Long = (bytes + (1 << 20) - 1) >> 20
}

package firesteel.train

import org.apache.spark.SparkContext
import org.apache.spark.ml.classification.FiresteelShim
import org.slf4j.LoggerFactory

import firesteel.nn.plan.Table
import firesteel.nn.tensors.Heap
import firesteel.task.{ClusterSettings, NetworkSpec}

/**
 * Refuses a fit that a heap, or Spark's limit on results, cannot hold. Spark's own threads make
 * most copies of the weights, and running out of memory there hangs a job or ends the JVM. Cached
 * rows are no ground for a refusal, since Spark moves them to disk as its cache fills.
 */
private[firesteel] final class Capacity private[train] (
    context: SparkContext,
    spec: NetworkSpec,
    model: ModelFootprint)
    extends AutoCloseable {
  import Capacity._

  private val settings = new ClusterSettings(context.getConf)
  private val maxResultBytes = settings.maxResultBytes
  private val cachedBefore: Long = cachedNow
  private val driver = new DriverHeap(() => if (context.isLocal) cachedNow else 0L)

  /** Before any weight is made or any row is read. `least` is that of a lone task. */
  def admit(least: Footprint): Unit = {
    val whole = model.around(least, _ => 0L)
    val bytes = onDriver(whole, slots = 1)
    val mayGetTight = 4 * bytes + driver.others > DriverHeap.usable(Heap.size)
    if (matters(bytes, Heap.size) && bytes < Heap.size && mayGetTight) driver.measure()
    refuse(driverShortage(bytes, cache = 0L).orElse(resultShortage(whole)))
    driver.claim(bytes)
  }

  /**
   * Once the rows are counted.
   *
   * @param scored the rows that jobs score without training on them
   * @param cached the bytes of rows that stay in Spark's cache
   * @param wanted the bytes of rows that had better be there too
   * @param footprint is given the number of a table's rows that training reads
   * @return whether there is room for `wanted`
   */
  def admit(training: TrainingData, scored: Option[TrainingData], cached: Long, wanted: Long = 0)(
      footprint: (Table => Long) => Footprint): Boolean = {
    val cores = FiresteelShim.executorCores(context)
    val slots = settings.tasksOn(if (cores.isEmpty) context.defaultParallelism else cores.max)
    def whole(read: TrainingData => Table => Long): Footprint =
      model.around(footprint(read(training)), scored.fold((_: Table) => 0L)(read))
    val room = FiresteelShim.heapCaches(context).map(_.room).foldLeft(Long.MaxValue)(_ min _)
    def cacheWith(rowBytes: Long): Long = (cachedBefore + rowBytes / cores.length.max(1)).min(room)
    def shortage(all: Footprint, cache: Long): Option[String] =
      driverShortage(onDriver(all, slots), cache)
        .orElse(executorShortage(all, training.executorHeap, slots, cache))
        .orElse(resultShortage(all))
    // Counting the distinct ids takes a job, which a loose bound mostly spares.
    val bound = whole(data => table => data.idsFor(table, spec).min(table.count.toLong))
    val counts = spec.plan.trainedTables.nonEmpty && shortage(bound, cacheWith(cached)).nonEmpty
    val all = if (counts) whole(distinctRows) else bound
    refuse(shortage(all, cache = 0L))
    val crowding = shortage(all, cacheWith(cached))
    for (cause <- crowding) {
      LoggerFactory.getLogger("firesteel.train").warn(
        s"Memory may run out beside the cached rows. Training ${model.weights} weights $cause")
    }
    driver.claim(onDriver(all, slots))
    wanted == 0 || (crowding.isEmpty && shortage(all, cacheWith(cached + wanted)).isEmpty)
  }

  override def close(): Unit = driver.close()

  private def distinctRows(data: TrainingData): Table => Long = {
    lazy val ids = data.rowsRead(spec)
    table => ids(spec.plan.trainedTables.indexOf(table)).length.toLong
  }

  private def onDriver(all: Footprint, slots: Int): Long = {
    val training =
      if (context.isLocal) all.inOneJvm(HeapLayout.own, slots, maxResultBytes)
      else all.onDriver(HeapLayout.own, maxResultBytes)
    training.max(model.outsideTraining(all, HeapLayout.own))
  }

  private def resultShortage(all: Footprint): Option[String] =
    if (all.largestResult <= maxResultBytes) None
    else {
      val needed = mebibytes(all.largestResult)
      Some(
        s"sends the driver results of up to $needed MiB, more than spark.driver.maxResultSize " +
          s"allows. Set that to ${needed}m or more, or train fewer weights at once.")
    }

  private def driverShortage(bytes: Long, cache: Long): Option[String] = {
    val ownCache = if (context.isLocal) cache else 0L
    if (!matters(bytes, Heap.size) || driver.holds(bytes + ownCache)) None
    else {
      val place = if (context.isLocal) "the driver, which runs the tasks too" else "the driver"
      Some(lackOfHeap(place, bytes, ownCache + driver.others, Heap.size, "spark.driver.memory"))
    }
  }

  private def executorShortage(
      all: Footprint,
      heap: HeapLayout,
      slots: Int,
      cache: Long): Option[String] = {
    val bytes = all.onExecutor(heap, slots, maxResultBytes)
    val others = cache + DriverHeap.SparkItself
    val fits = !matters(bytes, heap.size) || bytes + others <= DriverHeap.usable(heap.size)
    if (context.isLocal || fits) None
    else Some(lackOfHeap("an executor", bytes, others, heap.size, "spark.executor.memory"))
  }

  private def refuse(shortage: Option[String]): Unit =
    for (cause <- shortage) {
      throw new IllegalStateException(s"Training ${model.weights} weights $cause")
    }

  /** On the executor that has the most. */
  private def cachedNow: Long = FiresteelShim.heapCaches(context).map(_.rows).foldLeft(0L)(_ max _)
}

private object Capacity {

  /** Less is as much as any Spark job may take. */
  private def matters(bytes: Long, heap: Long): Boolean = bytes > heap / 16

  private def lackOfHeap(
      place: String,
      bytes: Long,
      others: Long,
      heap: Long,
      setting: String): String = {
    // A larger heap has larger regions and a larger cache, and may keep a survivor space back.
    val enough = mebibytes((bytes + others) * 3 / 2)
    s"needs at least ${mebibytes(bytes)} MiB of heap on $place. All else takes " +
      s"${mebibytes(others)} MiB of its ${heap >> 20}, and a fifth must stay free. Raise " +
      s"$setting to about ${enough}m, or make the network smaller."
  }

  private def mebibytes(bytes: Long): Long = (bytes + (1 << 20) - 1) >> 20
}

package firesteel.train

import org.apache.spark.SparkContext
import org.apache.spark.ml.classification.FiresteelShim
import org.apache.spark.storage.StorageLevel
import org.slf4j.LoggerFactory

import firesteel.bridge.MemoryLimit
import firesteel.nn.plan.Table
import firesteel.nn.tensors.Heap
import firesteel.task.{ClusterSettings, NetworkSpec}
import firesteel.train.transfer.ReduceScatter

/**
 * Checks that a fit has room, before any weight is allocated or any row is read, and divides the
 * heap that is left. Running out of it on one of Spark's own threads would hang the job or end the
 * JVM.
 *
 * The heap must hold one copy of the model, whatever the solver and the rows are. All else can go
 * to disk.
 *
 * @param solver `None` if the fit only evaluates its initial weights
 */
private[train] final class MemoryCheck(
    context: SparkContext,
    spec: NetworkSpec,
    solver: Option[Solver])
    extends AutoCloseable {
  import MemoryCheck._

  private val plan = spec.plan
  private val driver = new DriverHeap(() => cachedRows)
  private val weights: Long = plan.weightCount + plan.graph.tables.map(_.length.toLong).sum

  /** Frozen tables are broadcast, and each side holds their serialised pieces too. */
  private val frozenBytes: Long = bytesOf(plan.graph.tables.filter(_.frozen))
  private val piecesBytes: Long = if (context.isLocal) 0 else frozenBytes * 5 / 4

  /** The model, and an index of the rows of each trained table. */
  private val driverBytes: Long = weights * spec.precision.bytes + piecesBytes +
    plan.trainedTables.map(_.count.toLong * Integer.BYTES).sum

  /** A task's native memory for the weights outside embedding tables, before they are packed. */
  private val taskBytes: Long =
    plan.weightCount.toLong * spec.precision.bytes + solver.fold(0L)(_.taskBytes(spec))

  /** A need below a sixteenth of the heap is normal for any Spark job. */
  private val isSmall: Boolean = driverBytes <= Heap.size / 16

  /** Throws if the fit cannot have room. One error names every setting that must be raised. */
  def requireRoom(): Unit = {
    if (!isSmall && driverBytes < Heap.size && spare < sparksCache + Heap.size / 8) driver.measure()
    val shortages = driverShortage ++ executorShortage ++ nativeShortage ++ diskShortage
    if (shortages.nonEmpty) {
      throw new IllegalStateException(
        s"Training $weights weights ${shortages.mkString(" It also ")}")
    }
    if (!isSmall && spare < cachedRows) {
      LoggerFactory.getLogger("firesteel.train").warn(
        s"Memory may run out beside the ${mebibytes(cachedRows)} MiB of rows that Spark has " +
          s"cached, while $weights weights are trained. Unpersist them, or raise spark.driver.memory.")
    }
    driver.claim(driverBytes)
  }

  /**
   * Where the fit caches its rows. In local mode, a full cache may not fit beside a large model.
   * And G1 rounds a row as large as a photo up to whole regions, which Spark does not count, so a
   * full cache of those would take nearly twice its share of the heap.
   */
  lazy val rowStorage: StorageLevel = {
    val rowBytes = plan.inputs.map(_.shape.size.toLong).sum * spec.precision.bytes
    val hasLargeRows = rowBytes >= LargeRowBytes && plan.inputs.exists(_.shape.rank > 1)
    if (hasLargeRows || !(isSmall || spare >= sparksCache)) StorageLevel.DISK_ONLY
    else StorageLevel.MEMORY_AND_DISK
  }

  /** The heap that the solver may take for its own vectors, and again for the tasks' results. */
  lazy val spareBytes: Long =
    if (isSmall) Heap.size / 8
    else {
      val rows = if (rowStorage.useMemory) sparksCache else cachedRows
      ((spare - rows) / 2).max(0L).min(Heap.size / 4)
    }

  override def close(): Unit = driver.close()

  private def spare: Long = usable(Heap.size) - driverBytes - driver.others

  private def driverShortage: Option[String] =
    if (isSmall || driver.holds(driverBytes, usable(Heap.size))) None
    else {
      val cheaper =
        if (spec.precision.bytes == 8) "set precision to float" else "use a smaller network"
      Some(lackOfHeap("driver", driverBytes, driver.others, Heap.size, cheaper))
    }

  private def executorShortage: Option[String] = {
    val heap = new ClusterSettings(context.getConf).executorHeap
    val bytes = frozenBytes + piecesBytes
    if (context.isLocal || bytes <= heap / 16 || bytes + DriverHeap.SparkOverhead <= usable(heap))
      None
    else Some(lackOfHeap("executor", bytes, DriverHeap.SparkOverhead, heap, "freeze fewer tables"))
  }

  /** An executor's limit is known only there, so on a cluster its first task reports this. */
  private def nativeShortage: Option[String] =
    if (!context.isLocal || taskBytes <= MemoryLimit.bytes) None
    else {
      val packed = 2L * plan.weightCount * spec.precision.bytes
      Some(
        s"needs about ${mebibytes(taskBytes + packed)} MiB of native memory for each running " +
          s"task, beside its activations, and the limit is ${MemoryLimit.bytes >> 20} MiB. Give " +
          "the machine more memory or the heap less, or raise -Dfiresteel.maxNativeMemory. It is " +
          "cheaper to train only some layers by setting frozen, or to use the solver sgd.")
    }

  private def diskShortage: Option[String] = {
    val (bytes, folder) = (solver.fold(0L)(_.scratchBytes(spec)), FiresteelShim.localFolder)
    if (bytes <= spareBytes || bytes - spareBytes <= folder.getUsableSpace) None
    else Some(
      s"needs ${mebibytes(bytes)} MiB of disk for the solver's state, and '$folder' has " +
        s"${folder.getUsableSpace >> 20} MiB free. Set the driver's spark.local.dir to a larger " +
        "disk. Of the solvers, l-bfgs keeps by far the most, and sgd the least.")
  }

  /** The rows that are cached on the driver's heap, and the most that Spark would cache there. */
  private def cachedRows: Long = ownCache.map(_.rows).sum
  private lazy val sparksCache: Long = ownCache.map(_.room).sum

  private def ownCache: Seq[FiresteelShim.HeapCache] =
    if (context.isLocal) FiresteelShim.heapCaches(context) else Nil

  private def bytesOf(tables: Seq[Table]): Long =
    tables.map(_.length.toLong * spec.precision.bytes).sum
}

private object MemoryCheck {

  /** An image of this size takes far longer to train on than to read from disk. */
  private val LargeRowBytes: Long = 256L << 10

  /** What a task's rows and slices take while they are in flight. */
  private val WorkingBytes: Long = 64L << 20

  /** A fifth of a heap stays free for short-lived objects, and for the gaps between large arrays. */
  private def usable(heap: Long): Long = heap / 5 * 4 - ReduceScatter.waveBytes(heap) - WorkingBytes

  private def lackOfHeap(
      jvm: String,
      bytes: Long,
      others: Long,
      heap: Long,
      cheaper: String): String = {
    // The eighth to spare is for a collector that holds back a survivor space.
    val least = Iterator.iterate(heap)(_ + (16L << 20)).find(usable(_) >= bytes + others).get
    s"needs ${mebibytes(bytes)} MiB of heap on the $jvm, where other data takes " +
      s"${mebibytes(others)} MiB of ${heap >> 20}, and some must stay free. Raise " +
      s"spark.$jvm.memory to ${mebibytes(least * 9 / 8)}m, or $cheaper."
  }

  private def mebibytes(bytes: Long): Long = (bytes + (1 << 20) - 1) >> 20
}

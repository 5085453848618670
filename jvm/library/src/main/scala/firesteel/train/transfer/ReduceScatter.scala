package firesteel.train.transfer

import org.apache.spark.{Partitioner, TaskContext}
import org.apache.spark.ml.classification.FiresteelShim
import org.apache.spark.rdd.RDD

import firesteel.nn.tensors.Heap
import firesteel.task.{BroadcastRef, ClusterSettings, KryoSafe}

/**
 * Merges the results of a job's tasks slice by slice, and hands each merged slice to the driver, so
 * that no heap holds a whole result. Every task gives the same list of slices, or none at all.
 *
 * Slices are always merged in the order of the tasks. Spark's `treeAggregate` merges results as
 * they arrive, so the last bits of a sum would change from run to run.
 *
 * @param bytesEach the size of one task's slices together
 * @param mergedBytes the size of the merged slices together
 * @param spareBytes the heap that results may take in local mode, where they are not serialised
 */
private[firesteel] final class ReduceScatter[A](
    job: RDD[Deferred[A]],
    bytesEach: Long,
    mergedBytes: Long,
    spareBytes: Long) {
  import ReduceScatter._

  private val context = job.context
  private val senders: Int = job.getNumPartitions

  /** The most that one job sends the driver. The rest of Spark's limit is for the tasks' metrics. */
  private val resultBytes: Long =
    (new ClusterSettings(context.getConf).maxResultBytes / 2).min(waveBytes(Heap.size))

  /**
   * Runs the job. `consume` may be called on any thread, and again for a slice that Spark has
   * computed again. The result is false if slices are missing, because no task gave any, or because
   * one gave none when it was repeated.
   */
  def apply(merge: Seq[A] => A)(consume: A => Unit): Boolean = {
    // Spark holds about four copies of a result while it arrives.
    val direct = if (context.isLocal) spareBytes.max(MinDirectBytes) else resultBytes / 4
    if (context.isLocal && senders == 1) inPlace(slice => consume(merge(Seq(slice))))
    else if (senders * bytesEach <= direct) onDriver(slices => consume(merge(slices)))
    else throughShuffle(merge, consume)
  }

  /** A lone task in the driver's JVM hands over its slices itself. */
  private def inPlace(consume: A => Unit): Boolean = {
    val receiver = BroadcastRef(context, consume)
    try context.runJob(job, handOver(receiver)).head
    finally receiver.destroy()
  }

  private def onDriver(consume: Seq[A] => Unit): Boolean = {
    val bySlice = BroadcastRef.collect(job.mapPartitions(made[A])).filter(_.nonEmpty).transpose
    bySlice.foreach(consume)
    bySlice.nonEmpty
  }

  /**
   * Shuffles each slice to the task that merges it. Those tasks run in waves, each a job of its
   * own, so that their results neither pile up on the driver nor exceed its limit.
   */
  private def throughShuffle(merge: Seq[A] => A, consume: A => Unit): Boolean = {
    val wanted = (senders * bytesEach / IntakeBytes).max(mergedBytes / ArrivingBytes) + 1
    val merges = wanted.min(MaxMerges).toInt
    val shuffled =
      job.mapPartitionsWithIndex(
        keyed[A](merges)).repartitionAndSortWithinPartitions(new BySlice(merges))
    // Each merging task gets a mark from each sender, so an empty one shows that all were silent.
    @volatile var isWhole = true
    val receive = (_: Int, slices: KryoSafe.Of[Option[Vector[A]]]) =>
      KryoSafe.open(slices).fold { isWhole = false }(_.foreach(consume))
    val atOnce = (resultBytes / (mergedBytes / merges + 1)).max(1L).min(MaxMerges).toInt
    for (wave <- (0 until merges).grouped(atOnce)) {
      context.runJob(shuffled, merged(merge), wave, receive)
    }
    // This is deliberately not in a finally block. After an interrupt the job may still be running,
    // and deleting its shuffle would stop the SparkContext.
    FiresteelShim.dropShuffle(shuffled)
    isWhole
  }
}

private[firesteel] object ReduceScatter {

  /** The bytes that one merging task should read, and those that it should send to the driver. */
  private val IntakeBytes: Long = 32L << 20
  private val ArrivingBytes: Long = 4L << 20

  /** With more partitions, Spark by default sorts a task's output on the heap before it writes it. */
  private val MaxMerges: Long = 200

  /** Results this small are never worth a shuffle. */
  private val MinDirectBytes: Long = 4L << 20

  /** The G1 garbage collector gives an array of 512 KiB or more whole regions of its own. */
  private val MaxSliceBytes: Long = 480000
  private val MinSliceBytes: Long = 16000

  /** The most bytes of results that are on their way to a driver with this heap. */
  def waveBytes(heap: Long): Long = heap / 16

  /**
   * How many of `count` items, of `itemBytes` each, go into a slice. Many senders get shorter
   * slices, so that more tasks can share the merging. It follows from these sizes alone.
   */
  def sliceLength(count: Int, itemBytes: Long, senders: Int): Int = {
    val bytes = (IntakeBytes / senders).min(MaxSliceBytes).max(MinSliceBytes)
    (bytes / itemBytes).min(count.toLong).max(1L).toInt
  }

  /**
   * Cuts `count` items into slices of `sliceLength`, which `slice` makes from their start and their
   * length. There is always at least one.
   */
  def slices[A](count: Int, itemBytes: Long, senders: Int)(
      slice: (Int, Int) => A): Iterator[Deferred[A]] = {
    val length = sliceLength(count, itemBytes, senders)
    (0 until count.max(1) by length).iterator.map(at => Deferred(slice(at, length.min(count - at))))
  }

  // These functions run in tasks, so they must not belong to an instance.

  private type Keyed[A] = (Long, KryoSafe.Of[Option[Deferred[A]]])

  private def handOver[A](receiver: BroadcastRef[A => Unit]): Iterator[Deferred[A]] => Boolean =
    slices => {
      val hasAny = slices.hasNext
      slices.foreach(slice => receiver.value(slice.value))
      hasAny
    }

  private def made[A]: Iterator[Deferred[A]] => Iterator[Vector[A]] =
    slices => Iterator(slices.map(_.value).toVector)

  /**
   * A key holds the slice's number in its upper half, and the sender in its lower. The first
   * `merges` numbers are for the marks, which have no value.
   */
  private def keyed[A](merges: Int): (Int, Iterator[Deferred[A]]) => Iterator[Keyed[A]] =
    (sender, slices) => {
      val marks = Iterator.fill(if (slices.hasNext) merges else 0)(Option.empty[Deferred[A]])
      (marks ++ slices.map(Some(_))).zipWithIndex.map { case (slice, number) =>
        (number.toLong << 32 | sender) -> KryoSafe(slice)
      }
    }

  private def numberIn(key: Long): Int = (key >> 32).toInt

  private final class BySlice(override val numPartitions: Int) extends Partitioner {
    override def getPartition(key: Any): Int = numberIn(key.asInstanceOf[Long]) % numPartitions
  }

  private def merged[A](merge: Seq[A] => A)
      : (TaskContext, Iterator[Keyed[A]]) => KryoSafe.Of[Option[Vector[A]]] = (_, sorted) => {
    val (rest, results) = (sorted.buffered, Vector.newBuilder[A])
    val isMarked = rest.hasNext
    while (rest.hasNext) {
      val (number, slices) = (numberIn(rest.head._1), Vector.newBuilder[A])
      while (rest.hasNext && numberIn(rest.head._1) == number) {
        slices ++= KryoSafe.open(rest.next()._2).map(_.value)
      }
      results ++= Some(slices.result()).filter(_.nonEmpty).map(merge)
    }
    KryoSafe(Option(results.result()).filter(_ => isMarked))
  }
}

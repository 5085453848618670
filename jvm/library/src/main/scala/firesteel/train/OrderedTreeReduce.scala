package firesteel.train

import scala.collection.mutable

import org.apache.spark.Partitioner
import org.apache.spark.rdd.RDD

import firesteel.nn.tensors.Heap
import firesteel.task.{BroadcastRef, ClusterSettings, KryoSafe}

/**
 * A tree reduction that always merges results in partition order. Spark's `treeAggregate` merges
 * them as they arrive, so the last bits of a floating-point sum would change from run to run.
 */
private[firesteel] object OrderedTreeReduce {

  /**
   * The most bytes that one merging task takes in. This shapes the tree, and so the last bits of
   * the result, which is why no setting can change it.
   */
  val MergedBytes: Long = 256L << 20

  /** The most results that one task merges, however small they are. */
  private val MaxFanIn: Long = 16

  /**
   * Reduces `results` with `merge`.
   *
   * @param results has at most one element in each partition, and at least one in all. It must
   *   derive from a cached RDD, because the clean-up of shuffle files stops there
   * @param byReference whether, in local mode, the driver may receive and modify the very objects
   *   that the tasks created
   */
  def apply[A](
      results: RDD[A],
      sizes: ResultSizes,
      byReference: Boolean = false)(merge: (A, A) => A): A = {
    val maxResultBytes = new ClusterSettings(results.context.getConf).maxResultBytes
    var level = results.mapPartitions(partition => Iterator(partition.reduceLeftOption(merge)))
    val stages = fanIns(sizes, maxResultBytes)
    for (fanIn <- stages) {
      level = level
        .mapPartitionsWithIndex((index, partition) => partition.map(index -> KryoSafe(_)))
        .partitionBy(new Neighbours(level.getNumPartitions, fanIn))
        .mapPartitionsWithIndex((group, partition) =>
          Iterator(inOrder(group * fanIn, partition, merge)))
    }
    val arrived = if (byReference) BroadcastRef.collect(level) else KryoSafe.collect(level)
    val merged = arrived.flatten.reduceLeft(merge)
    // This is deliberately not in a finally block. After an interrupt the job may still be running,
    // and deleting its shuffle would stop the SparkContext.
    if (stages.nonEmpty) level.cleanShuffleDependencies()
    merged
  }

  /** For each level of the tree, the number of results that one task merges. */
  def fanIns(sizes: ResultSizes, maxResultBytes: Long): Seq[Int] = {
    val fitting = (MergedBytes / sizes.each.max(1L)).min(MaxFanIn).toInt
    val fanIn = fitting.max(2)
    var stages = Vector.empty[Int]
    var parts = sizes.tasks
    while (parts > fitting.max(1)) {
      stages :+= fanIn
      parts = (parts + fanIn - 1) / fanIn
    }
    // If too much would reach the driver, a task does the last merge instead. It merges in the same
    // order, so the result is the same.
    val arriving = ResultSizes.serialized(sizes.inParts(parts), parts)
    if (parts > 1 && arriving > maxDirectBytes(maxResultBytes)) stages :+ parts else stages
  }

  /**
   * The most bytes of unmerged results that the driver accepts. The limit is low because Spark
   * holds several copies of each result while it arrives.
   */
  def maxDirectBytes(maxResultBytes: Long): Long = maxResultBytes.min(Heap.size / 24)

  /** Merges results in index order as they arrive. Only one that arrives early waits on the heap. */
  private def inOrder[A](
      first: Int,
      arriving: Iterator[(Int, KryoSafe.Of[Option[A]])],
      merge: (A, A) => A): Option[A] = {
    val early = mutable.Map.empty[Int, Option[A]]
    var next = first
    var merged = Option.empty[A]
    for ((index, wrapped) <- arriving) {
      early(index) = KryoSafe.open(wrapped)
      while (early.contains(next)) {
        merged = (merged ++ early.remove(next).get).reduceLeftOption(merge)
        next += 1
      }
    }
    merged
  }

  /** Sends each run of `fanIn` consecutive partitions to one task. */
  private final class Neighbours(sources: Int, fanIn: Int) extends Partitioner {
    override def numPartitions: Int = (sources + fanIn - 1) / fanIn
    override def getPartition(key: Any): Int = key.asInstanceOf[Int] / fanIn
  }
}

package firesteel.train

import scala.collection.mutable

import org.apache.spark.Partitioner
import org.apache.spark.rdd.RDD

import firesteel.nn.tensors.Heap
import firesteel.task.{BroadcastRef, ClusterSettings, KryoSafe}

/**
 * Tree aggregation in partition order. Spark's own merges results as they arrive, so its last bits
 * change from run to run.
 */
private[firesteel] object OrderedMerge {

  /** What one merge takes in. It shapes the tree, and so the last bits, and follows no setting. */
  val MergedBytes: Long = 256L << 20
  private val MaxFanIn: Long = 16

  /**
   * `results` has at most one element in each partition, and some has one. It derives from a cached
   * RDD, where the clean-up of shuffle files stops.
   *
   * @param handsOver whether the driver may take and change the very objects that tasks made
   */
  def apply[A](
      results: RDD[A],
      sizes: ResultSizes,
      handsOver: Boolean = false)(merge: (A, A) => A): A = {
    val maxResultBytes = new ClusterSettings(results.context.getConf).maxResultBytes
    var level = results.mapPartitions(own => Iterator(own.reduceLeftOption(merge)))
    val stages = fanIns(sizes, maxResultBytes)
    for (fanIn <- stages) {
      level = level
        .mapPartitionsWithIndex((index, own) => own.map(index -> KryoSafe(_)))
        .partitionBy(new Neighbours(level.getNumPartitions, fanIn))
        .mapPartitionsWithIndex((group, own) => Iterator(inOrder(group * fanIn, own, merge)))
    }
    val arrived = if (handsOver) BroadcastRef.collect(level) else KryoSafe.collect(level)
    val merged = arrived.flatten.reduceLeft(merge)
    // Not after an interrupt: the job may still run, and without its shuffle it would stop Spark.
    if (stages.nonEmpty) level.cleanShuffleDependencies()
    merged
  }

  /** How many results each task takes in, for each stage of merges. */
  def fanIns(sizes: ResultSizes, maxResultBytes: Long): Seq[Int] = {
    val fitting = (MergedBytes / sizes.each.max(1L)).min(MaxFanIn).toInt
    val fanIn = fitting.max(2)
    var stages = Vector.empty[Int]
    var parts = sizes.tasks
    while (parts > fitting.max(1)) {
      stages :+= fanIn
      parts = (parts + fanIn - 1) / fanIn
    }
    // A task makes the last merge in the driver's order, so where it is made changes no bit.
    val arriving = ResultSizes.onTheWire(sizes.inParts(parts), parts)
    if (parts > 1 && arriving > straightBytes(maxResultBytes)) stages :+ parts else stages
  }

  /** What the driver takes in unmerged. Spark holds several copies of a result on its way. */
  def straightBytes(maxResultBytes: Long): Long = maxResultBytes.min(Heap.size / 24)

  /** Only a result that arrives before its turn has to wait on the heap. */
  private def inOrder[A](
      first: Int,
      arriving: Iterator[(Int, KryoSafe.Of[Option[A]])],
      merge: (A, A) => A): Option[A] = {
    val early = mutable.Map.empty[Int, Option[A]]
    var next = first
    var merged = Option.empty[A]
    for ((index, parcel) <- arriving) {
      early(index) = KryoSafe.open(parcel)
      while (early.contains(next)) {
        merged = (merged ++ early.remove(next).get).reduceLeftOption(merge)
        next += 1
      }
    }
    merged
  }

  private final class Neighbours(sources: Int, fanIn: Int) extends Partitioner {
    override def numPartitions: Int = (sources + fanIn - 1) / fanIn
    override def getPartition(key: Any): Int = key.asInstanceOf[Int] / fanIn
  }
}

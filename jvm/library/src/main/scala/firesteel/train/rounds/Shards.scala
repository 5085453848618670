package firesteel.train.rounds

import scala.collection.mutable

import org.apache.spark.rdd.RDD
import org.apache.spark.storage.StorageLevel
import org.apache.spark.{NarrowDependency, Partition, Partitioner, TaskContext}

import firesteel.task.KryoSafe
import firesteel.train.{CachedRows, TrainingData}

/**
 * The training rows, dealt at random to the workers of [[LocalSgd]] by one shuffle, and cached with
 * one [[Shard]] in each partition.
 *
 * A worker has one shard for each band, which is a group of an epoch's optimizer steps (see
 * [[BatchAssignment]]).
 */
private[firesteel] final class Shards(
    rows: CachedRows,
    assignment: BatchAssignment,
    storage: StorageLevel) {
  private val cached: RDD[KryoSafe.Of[Shard]] = Shards
    .shuffle(rows.training, assignment)
    .map(KryoSafe(_))
    .setName("Firesteel training shards")
    .persist(storage)

  /**
   * Runs the shuffle. One task builds all of a worker's shards, so that they are cached on one
   * executor.
   */
  def build(): Unit = {
    of(0 until assignment.bands).count()
    rows.release()
  }

  /**
   * An RDD with one partition for each worker, which holds its shards of these bands. Each shard is
   * read only when the task reaches it.
   */
  def of(bands: Seq[Int]): RDD[Shard] = {
    val shardsByWorker =
      (0 until assignment.workers).map(worker => bands.map(assignment.shard(worker, _)))
    new Shards.ByWorker(cached, shardsByWorker)
  }

  /**
   * Frees the shards. If a cancelled job may still be running, the shuffle files are left to
   * Spark's cleaner, because deleting them under a job would stop the SparkContext.
   */
  def close(mayBeInUse: Boolean): Unit = {
    cached.unpersist(blocking = false)
    if (!mayBeInUse) rows.dropShufflesOf(cached)
  }
}

private object Shards {

  /**
   * Sends each row to its shard, which puts it at its assigned index, so the order of arrival does
   * not matter. Keys and values are primitives and byte arrays, which Spark shuffles under any
   * serializer.
   */
  private def shuffle(data: TrainingData, assignment: BatchAssignment): RDD[Shard] = {
    // Each partition's row count is known from the first pass, so rows are numbered without a job.
    val digests = data.partitions
    val firstRows = digests.scanLeft(0L)(_ + _.rows)
    val placed = data.blocks.mapPartitionsWithIndex { (partition, blocks) =>
      var next = firstRows(partition)
      digests(partition).unchanged(partition, blocks).flatMap { block =>
        val first = next
        next += block.rows
        Iterator.tabulate(block.rows)(row =>
          assignment.place(first + row) -> Shard.record(block, row))
      }
    }
    placed.partitionBy(new ByShard(assignment.shards)).mapPartitions { arriving =>
      val records = mutable.ArrayBuffer.empty[Array[Byte]]
      for ((place, record) <- arriving) {
        val index = ShardPlace.index(place)
        while (records.length <= index) records += null
        records(index) = record
      }
      Iterator(new Shard(records.toArray))
    }
  }

  private final class ByShard(override val numPartitions: Int) extends Partitioner {
    override def getPartition(key: Any): Int = ShardPlace.shard(key.asInstanceOf[Long])
  }

  private final class WorkerPartition(val index: Int, val shards: Seq[Partition]) extends Partition

  private final class WorkerDependency(
      shards: RDD[KryoSafe.Of[Shard]],
      @transient
      private val shardsByWorker: IndexedSeq[Seq[Int]])
      extends NarrowDependency(shards) {
    override def getParents(worker: Int): Seq[Int] = shardsByWorker(worker)
  }

  /** Groups the cached shards by worker through a narrow dependency, so no data moves. */
  private final class ByWorker(
      shards: RDD[KryoSafe.Of[Shard]],
      @transient
      private val shardsByWorker: IndexedSeq[Seq[Int]])
      extends RDD[Shard](shards.context, Seq(new WorkerDependency(shards, shardsByWorker))) {
    override protected def getPartitions: Array[Partition] =
      Array.tabulate(shardsByWorker.length)(worker =>
        new WorkerPartition(worker, shardsByWorker(worker).map(shards.partitions(_))))

    override def compute(worker: Partition, context: TaskContext): Iterator[Shard] =
      worker.asInstanceOf[WorkerPartition].shards.iterator.flatMap(shards.iterator(
        _,
        context)).map(KryoSafe.open)
  }
}

package firesteel.train.rounds

import scala.collection.mutable

import org.apache.spark.rdd.RDD
import org.apache.spark.storage.StorageLevel
import org.apache.spark.{NarrowDependency, Partition, Partitioner, TaskContext}

import firesteel.task.KryoSafe
import firesteel.train.{CachedRows, TrainingData}

/** The training rows, mixed across the workers by one shuffle, and cached a shard to a partition. */
private[firesteel] final class Shards(
    rows: CachedRows,
    assignment: BatchAssignment,
    inMemory: Boolean) {
  private val cached: RDD[KryoSafe.Of[Shard]] = Shards
    .mix(rows.training, assignment)
    .map(KryoSafe(_))
    .setName("Firesteel training shards")
    .persist(if (inMemory) StorageLevel.MEMORY_AND_DISK else StorageLevel.DISK_ONLY)

  /** One task builds all of a worker's shards, which puts them on one executor. */
  def build(): Unit = {
    of(0 until assignment.bands).count()
    rows.release()
  }

  /** A partition for each worker, with its shards of these bands. Each is read when it is reached. */
  def of(bands: Seq[Int]): RDD[Shard] = {
    val owned = (0 until assignment.workers).map(worker => bands.map(assignment.shard(worker, _)))
    new Shards.ByWorker(cached, owned)
  }

  /** A job that loses its shuffle stops Spark, so one `mayBeInUse` is left to Spark's cleaner. */
  def close(mayBeInUse: Boolean): Unit = {
    cached.unpersist(blocking = false)
    if (!mayBeInUse) rows.dropShufflesOf(cached)
  }
}

private object Shards {

  /** Keys and values are primitive, so Spark shuffles them as bytes whatever its serializer is. */
  private def mix(data: TrainingData, assignment: BatchAssignment): RDD[Shard] = {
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

  private final class Owned(val index: Int, val shards: Seq[Partition]) extends Partition

  private final class Owning(
      shards: RDD[KryoSafe.Of[Shard]],
      @transient
      private val owned: IndexedSeq[Seq[Int]])
      extends NarrowDependency(shards) {
    override def getParents(worker: Int): Seq[Int] = owned(worker)
  }

  private final class ByWorker(
      shards: RDD[KryoSafe.Of[Shard]],
      @transient
      private val owned: IndexedSeq[Seq[Int]])
      extends RDD[Shard](shards.context, Seq(new Owning(shards, owned))) {
    override protected def getPartitions: Array[Partition] =
      Array.tabulate(owned.length)(worker =>
        new Owned(worker, owned(worker).map(shards.partitions(_))))

    override def compute(worker: Partition, context: TaskContext): Iterator[Shard] =
      worker.asInstanceOf[Owned].shards.iterator.flatMap(shards.iterator(
        _,
        context)).map(KryoSafe.open)
  }
}

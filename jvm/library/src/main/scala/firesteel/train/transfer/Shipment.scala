package firesteel.train.transfer

import scala.collection.mutable
import scala.reflect.ClassTag

import org.apache.spark.ml.classification.FiresteelShim
import org.apache.spark.rdd.RDD
import org.apache.spark.{
  HashPartitioner,
  NarrowDependency,
  OneToOneDependency,
  Partition,
  SparkContext,
  TaskContext
}

import firesteel.nn.Precision
import firesteel.nn.tensors.{Heap, ValueStore, Values}
import firesteel.task.{BroadcastRef, KryoSafe}

/**
 * Vectors that the driver sends to a job's tasks, in numbered parts. A task fetches only the parts
 * that it asks for. The vectors must not change until the shipment is closed.
 *
 * Small ones are broadcast. A broadcast passes whole through the heaps of both sides, so large ones
 * are cut into pieces that cross a shuffle instead, and land on the executor's disk.
 */
private[firesteel] sealed trait Shipment extends Serializable {

  /** The vectors of one part. They are only for reading, and only until the present task ends. */
  def part(index: Int): IndexedSeq[ValueStore]

  /** Every job whose tasks call `part` must pass through this. */
  def neededBy[A: ClassTag](job: RDD[A]): RDD[A]

  /**
   * Frees the copies. If a cancelled job may still be running, shuffle files are left to Spark's
   * cleaner, because deleting them under a job would stop the SparkContext.
   */
  def close(mayBeInUse: Boolean): Unit
}

private[firesteel] object Shipment {

  /** The most bytes that are broadcast. */
  private val BroadcastBytes: Long = 24L << 20

  /** A piece travels inside its task, and Spark warns of a task of over 1,000 KiB. */
  private val PieceBytes: Int = 960000

  /** In local mode the tasks read the driver's own vectors, whatever their size. */
  def apply(context: SparkContext, parts: IndexedSeq[IndexedSeq[ValueStore]]): Shipment =
    if (context.isLocal || parts.flatten.map(_.bytes).sum <= BroadcastBytes) {
      new Broadcast(parts.map { stores =>
        val sent: IndexedSeq[ValueStore] = if (context.isLocal) stores else stores.map(_.onHeap)
        Some(sent).filter(_.nonEmpty).map(BroadcastRef(context, _))
      })
    } else shuffled(
      context,
      parts,
      context.defaultParallelism.max(FiresteelShim.executorCores(context).sum))

  /** Sends `parts` for the jobs that `use` runs. */
  def during[A](context: SparkContext, parts: IndexedSeq[IndexedSeq[ValueStore]])(
      use: Shipment => A): A = {
    val shipment = Shipment(context, parts)
    var hasEnded = false
    try {
      val result = use(shipment)
      hasEnded = true
      result
    } finally shipment.close(mayBeInUse = !hasEnded)
  }

  /** Ids as a vector that can be shipped. Doubles hold them exactly. */
  def ofIds(ids: Array[Int]): ValueStore = ValueStore.computed(ids.length, Precision.Double) {
    (from, count) =>
      Values.of(java.util.Arrays.stream(ids, from, from + count).asDoubleStream.toArray)
  }

  def idsIn(store: ValueStore): Array[Int] =
    java.util.Arrays.stream(store.onHeap.toDoubles).mapToInt(_.toInt).toArray

  private[train] def shuffled(
      context: SparkContext,
      parts: IndexedSeq[IndexedSeq[ValueStore]],
      cores: Int): Shipment = {
    val pieces = for {
      (stores, part) <- parts.zipWithIndex
      (store, vector) <- stores.zipWithIndex
      most = PieceBytes / store.precision.bytes
      at <- 0 until store.length by most
    } yield Piece(part, vector, at, Deferred(store.read(at, most.min(store.length - at))))
    // The driver serialises a task for every free core at once, each in a few copies. With many
    // cores, the pieces therefore leave in several jobs.
    val atOnce = (ReduceScatter.waveBytes(Heap.size) / (3L * PieceBytes)).max(1L).toInt
    val waves = if (cores <= atOnce) Vector(pieces) else pieces.grouped(atOnce).toVector
    val byPart = waves.map(new Pieces(context, _).partitionBy(new HashPartitioner(parts.length)))
    for (wave <- byPart.init) new After(context.parallelize(Seq(0), 1), Seq(wave)).count()
    new Shuffled(byPart, parts.map(_.map(store => store.length -> store.precision)))
  }

  private final class Broadcast(parts: IndexedSeq[Option[BroadcastRef[IndexedSeq[ValueStore]]]])
      extends Shipment {
    override def part(index: Int): IndexedSeq[ValueStore] =
      parts(index).fold(IndexedSeq.empty[ValueStore])(_.value)
    override def neededBy[A: ClassTag](job: RDD[A]): RDD[A] = job
    override def close(mayBeInUse: Boolean): Unit = parts.flatten.foreach(_.destroy())
  }

  private final case class Piece(part: Int, vector: Int, at: Int, values: Deferred[Values])

  private final class PiecePartition(val index: Int, val piece: Piece) extends Partition

  /** Has a task for each piece. The driver reads a piece only as it launches that task. */
  private final class Pieces(owner: SparkContext, @transient private val pieces: IndexedSeq[Piece])
      extends RDD[(Int, KryoSafe.Of[Piece])](owner, Nil) {
    override protected def getPartitions: Array[Partition] =
      Array.tabulate(pieces.length)(index => new PiecePartition(index, pieces(index)))

    override def compute(own: Partition, task: TaskContext): Iterator[(Int, KryoSafe.Of[Piece])] = {
      val piece = own.asInstanceOf[PiecePartition].piece
      Iterator(piece.part -> KryoSafe(piece))
    }
  }

  /** @param sizes the length and the precision of each vector of each part */
  private final class Shuffled(
      waves: IndexedSeq[RDD[(Int, KryoSafe.Of[Piece])]],
      sizes: IndexedSeq[IndexedSeq[(Int, Precision)]])
      extends Shipment {
    private val partitions: IndexedSeq[Array[Partition]] = waves.map(_.partitions)
    // An RDD finds its dependencies on first use, which only the driver can do.
    waves.foreach(_.dependencies)

    override def part(index: Int): IndexedSeq[ValueStore] =
      Received(waves.head.id -> index) { disk =>
        val stores = sizes(index).map { case (length, precision) => disk.zeros(length, precision) }
        for (at <- waves.indices;
          (_, parcel) <- waves(at).iterator(partitions(at)(index), TaskContext.get())) {
          val piece = KryoSafe.open(parcel)
          stores(piece.vector).write(piece.at, piece.values.value)
        }
        stores
      }

    override def neededBy[A: ClassTag](job: RDD[A]): RDD[A] = new After(job, waves)

    override def close(mayBeInUse: Boolean): Unit =
      if (!mayBeInUse) waves.foreach(FiresteelShim.dropShuffle)
  }

  /** The same as `job`, but Spark has the shuffles of `shuffled` ready before it starts. */
  private final class After[A: ClassTag](job: RDD[A], shuffled: Seq[RDD[_]])
      extends RDD[A](job.context, new OneToOneDependency(job) +: shuffled.map(new Unlocated(_))) {
    override protected def getPartitions: Array[Partition] = job.partitions
    override def compute(own: Partition, task: TaskContext): Iterator[A] = job.iterator(own, task)
  }

  /** Names no partition, so that a task still prefers the executor that has its rows. */
  private final class Unlocated[A](parent: RDD[A]) extends NarrowDependency[A](parent) {
    override def getParents(partition: Int): Seq[Int] = Nil
  }

  /** The parts that an executor has fetched. Tasks that run at the same time share one copy. */
  private object Received {
    private final class Copy {
      val disk = new Scratch(heapBytes = 0)
      var readers: Int = 0
      var stores: Option[IndexedSeq[ValueStore]] = None
    }

    private val copies = mutable.Map.empty[(Int, Int), Copy]

    def apply(key: (Int, Int))(fetch: Scratch => IndexedSeq[ValueStore]): IndexedSeq[ValueStore] = {
      val copy = synchronized {
        val found = copies.getOrElseUpdate(key, new Copy)
        found.readers += 1
        found
      }
      TaskContext.get().addTaskCompletionListener[Unit](_ => release(key, copy))
      copy.synchronized {
        if (copy.stores.isEmpty) copy.stores = Some(fetch(copy.disk))
        copy.stores.get
      }
    }

    private def release(key: (Int, Int), copy: Copy): Unit = synchronized {
      copy.readers -= 1
      if (copy.readers == 0) {
        copies -= key
        copy.disk.close()
      }
    }
  }
}

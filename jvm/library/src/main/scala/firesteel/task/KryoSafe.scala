package firesteel.task

import java.io.{DataInput, DataOutput, ObjectInput, ObjectOutput}
import java.lang.ref.WeakReference
import java.util.concurrent.atomic.AtomicReferenceArray
import java.util.{Collections, UUID, WeakHashMap}

import org.apache.hadoop.io.Writable
import org.apache.spark.broadcast.Broadcast
import org.apache.spark.rdd.RDD
import org.apache.spark.{SerializableWritable, SparkContext, TaskContext}

/**
 * Carries any serialisable value through `spark.serializer`. Kryo may demand that every class be
 * registered, which a library cannot do once Spark runs. But Spark registers
 * `SerializableWritable`, and leaves it to Java serialisation, whose stream then reaches this
 * class. Nothing is copied.
 */
private[firesteel] final class KryoSafe[A](private var content: A) extends Writable {

  /** For Hadoop, which then calls `readFields`. */
  def this() = this(null.asInstanceOf[A])

  override def write(out: DataOutput): Unit = out.asInstanceOf[ObjectOutput].writeObject(content)

  override def readFields(in: DataInput): Unit =
    content = in.asInstanceOf[ObjectInput].readObject().asInstanceOf[A]
}

/** All that is broadcast, cached, shuffled or collected goes this way, unless it is primitive. */
private[firesteel] object KryoSafe {
  type Of[A] = SerializableWritable[KryoSafe[A]]

  def apply[A](content: A): Of[A] = new SerializableWritable(new KryoSafe(content))

  def open[A](parcel: Of[A]): A = parcel.value.content

  /** As `collect`, whose arrays of parcels Kryo would not know. */
  def collect[A](rdd: RDD[A]): Vector[A] = {
    val byPartition = rdd.context.runJob(rdd, (own: Iterator[A]) => KryoSafe(own.toVector))
    byPartition.toVector.flatMap(open(_))
  }
}

/** A value that tasks can ask for. */
private[firesteel] sealed trait BroadcastRef[A] extends Serializable {
  def value: A
  def destroy(): Unit
}

private[firesteel] object BroadcastRef {
  private val inThisJvm = Collections.synchronizedMap(new WeakHashMap[UUID, WeakReference[AnyRef]])

  /** A broadcast keeps a second copy, which tasks in the driver's own JVM do not need. */
  def apply[A <: AnyRef](context: SparkContext, value: A): BroadcastRef[A] =
    if (context.isLocal) new Local(value) else Shipped.from(context, value)

  /**
   * As [[KryoSafe.collect]], but tasks in the driver's own JVM hand over their results, and no
   * copies.
   */
  def collect[A](rdd: RDD[A]): Vector[A] =
    if (!rdd.context.isLocal) KryoSafe.collect(rdd)
    else {
      val slots = new Local(new AtomicReferenceArray[Vector[A]](rdd.getNumPartitions))
      val fill =
        (task: TaskContext, own: Iterator[A]) => slots.value.set(task.partitionId(), own.toVector)
      try rdd.context.runJob(rdd, fill)
      finally slots.destroy()
      Vector.tabulate(rdd.getNumPartitions)(slots.value.getAndSet(_, null)).flatten
    }

  /** The driver's own instance, which a job's lineage holds, keeps the entry alive. */
  private final class Local[A <: AnyRef](@transient private val held: A) extends BroadcastRef[A] {
    private val key: UUID = UUID.randomUUID
    inThisJvm.put(key, new WeakReference(held))

    override def value: A = if (held != null) held else inThisJvm.get(key).get.asInstanceOf[A]
    override def destroy(): Unit = inThisJvm.remove(key)
  }
}

/** A broadcast of a [[KryoSafe]]. */
private[firesteel] final case class Shipped[A](broadcast: Broadcast[KryoSafe.Of[A]])
    extends BroadcastRef[A] {
  override def value: A = KryoSafe.open(broadcast.value)
  override def destroy(): Unit = broadcast.destroy()
}

private[firesteel] object Shipped {
  def from[A](context: SparkContext, value: A): Shipped[A] =
    Shipped(context.broadcast(KryoSafe(value)))
}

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
 * Wraps any Java-serialisable value so that it passes through any `spark.serializer`.
 *
 * Kryo can be set to reject unregistered classes, and a library cannot register its classes once
 * Spark is running. However, Spark registers `SerializableWritable` and hands it to Java
 * serialisation, whose stream then reaches `write` and `readFields` here. No extra copy is made.
 */
private[firesteel] final class KryoSafe[A](private var content: A) extends Writable {

  /** Hadoop creates an empty instance with this constructor, and then calls `readFields`. */
  def this() = this(null.asInstanceOf[A])

  override def write(out: DataOutput): Unit = out.asInstanceOf[ObjectOutput].writeObject(content)

  override def readFields(in: DataInput): Unit =
    content = in.asInstanceOf[ObjectInput].readObject().asInstanceOf[A]
}

/**
 * Wraps and unwraps values. Every non-primitive value that Firesteel broadcasts, caches, shuffles
 * or collects goes through here.
 */
private[firesteel] object KryoSafe {
  type Of[A] = SerializableWritable[KryoSafe[A]]

  def apply[A](content: A): Of[A] = new SerializableWritable(new KryoSafe(content))

  def open[A](parcel: Of[A]): A = parcel.value.content

  /** Replaces `RDD.collect`, which would return an array type that Kryo has not registered. */
  def collect[A](rdd: RDD[A]): Vector[A] = {
    val byPartition =
      rdd.context.runJob(rdd, (partition: Iterator[A]) => KryoSafe(partition.toVector))
    byPartition.toVector.flatMap(open(_))
  }
}

/** A value that tasks can read: a broadcast on a cluster, and a plain reference in local mode. */
private[firesteel] sealed trait BroadcastRef[A] extends Serializable {
  def value: A
  def destroy(): Unit
}

private[firesteel] object BroadcastRef {
  private val inThisJvm = Collections.synchronizedMap(new WeakHashMap[UUID, WeakReference[AnyRef]])

  /** In local mode the tasks share the driver's JVM, so a broadcast would only waste a second copy. */
  def apply[A <: AnyRef](context: SparkContext, value: A): BroadcastRef[A] =
    if (context.isLocal) new Local(value) else KryoSafeBroadcast.from(context, value)

  /** Like [[KryoSafe.collect]], but in local mode the tasks pass their results by reference. */
  def collect[A](rdd: RDD[A]): Vector[A] =
    if (!rdd.context.isLocal) KryoSafe.collect(rdd)
    else {
      val slots = new Local(new AtomicReferenceArray[Vector[A]](rdd.getNumPartitions))
      val fill =
        (task: TaskContext, partition: Iterator[A]) =>
          slots.value.set(task.partitionId(), partition.toVector)
      try rdd.context.runJob(rdd, fill)
      finally slots.destroy()
      Vector.tabulate(rdd.getNumPartitions)(slots.value.getAndSet(_, null)).flatten
    }

  /**
   * A reference that tasks in the driver's JVM look up by its key. The map is weak, and the
   * driver's instance, which the job's lineage holds, keeps the entry alive.
   */
  private final class Local[A <: AnyRef](@transient private val valueOnDriver: A)
      extends BroadcastRef[A] {
    private val key: UUID = UUID.randomUUID
    inThisJvm.put(key, new WeakReference(valueOnDriver))

    override def value: A =
      if (valueOnDriver != null) valueOnDriver else inThisJvm.get(key).get.asInstanceOf[A]
    override def destroy(): Unit = inThisJvm.remove(key)
  }
}

/** A Spark broadcast whose value is wrapped in [[KryoSafe]]. */
private[firesteel] final case class KryoSafeBroadcast[A](broadcast: Broadcast[KryoSafe.Of[A]])
    extends BroadcastRef[A] {
  override def value: A = KryoSafe.open(broadcast.value)
  override def destroy(): Unit = broadcast.destroy()
}

private[firesteel] object KryoSafeBroadcast {
  def from[A](context: SparkContext, value: A): KryoSafeBroadcast[A] =
    KryoSafeBroadcast(context.broadcast(KryoSafe(value)))
}

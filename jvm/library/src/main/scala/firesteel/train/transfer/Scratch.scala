package firesteel.train.transfer

import java.util.concurrent.atomic.AtomicLong

import scala.collection.mutable

import firesteel.nn.Precision
import firesteel.nn.tensors.{ValueStore, Values}

/**
 * Allocates the vectors that a fit keeps beside its model, such as an optimizer's state. They go on
 * the heap while there is room, and otherwise to disk. Where they are changes no result.
 *
 * @param heapBytes the most heap that the vectors of all fits in this JVM may take together
 */
private[firesteel] final class Scratch(val heapBytes: Long) extends AutoCloseable {
  private val allocated = mutable.Set.empty[ValueStore]
  private var isClosed: Boolean = false

  def zeros(length: Int, precision: Precision): ValueStore = synchronized {
    // A cancelled job may still deliver a result.
    if (isClosed) throw new IllegalStateException("The fit has ended.")
    val bytes = length.toLong * precision.bytes
    val fits = bytes <= Scratch.AlwaysOnHeap || Scratch.onHeap.get + bytes <= heapBytes
    val store =
      if (fits) Values.zeros(length, precision) else new DiskValues(length, precision.stored)
    if (fits) Scratch.onHeap.addAndGet(bytes)
    allocated += store
    store
  }

  def copyOf(source: ValueStore): ValueStore = copyOf(source, source.precision)

  def copyOf(source: ValueStore, precision: Precision): ValueStore = {
    val store = zeros(source.length, precision)
    store.write(0, source)
    store
  }

  /** Frees a store early. It ignores one that it did not allocate, or has freed already. */
  def free(store: ValueStore): Unit = synchronized {
    if (allocated.remove(store)) store match {
      case file: DiskValues => file.close()
      case _ => Scratch.onHeap.addAndGet(-store.bytes)
    }
  }

  override def close(): Unit = synchronized {
    isClosed = true
    allocated.toList.foreach(free)
  }
}

private object Scratch {

  /** A vector of up to this many bytes is not worth a file. */
  private val AlwaysOnHeap: Long = 64L << 10

  private val onHeap = new AtomicLong
}

/**
 * A vector whose next version is written while a job may still read the current one. Spark reads
 * that again if it has to rebuild lost work, even after some results have arrived.
 */
private[firesteel] final class DoubleBuffer(first: ValueStore, scratch: Scratch) {
  private var front: ValueStore = first
  private var back: Option[ValueStore] = None

  def current: ValueStore = synchronized(front)

  def next: ValueStore = synchronized {
    if (back.isEmpty) back = Some(scratch.zeros(front.length, front.precision))
    back.get
  }

  /** Makes `next`, which must have been written whole, the current version. */
  def swap(): Unit = synchronized {
    val written = next
    back = Some(front)
    front = written
  }
}

package firesteel.bridge

import java.lang.ref.Cleaner

import scala.collection.mutable

/**
 * Owns native objects, and frees them together. A handle is the `Long` by which the native library
 * knows one object. If nobody calls `close`, they are freed once this owner is garbage-collected.
 */
private[firesteel] final class Handles extends AutoCloseable {
  private val open = new Handles.Open
  private val cleanable = Handles.cleaner.register(this, open)

  /** Takes ownership of a new handle, and returns it. */
  def own(id: Long): Long = open.add(id)

  def release(id: Long): Unit = open.remove(id)

  override def close(): Unit = cleanable.clean()
}

private object Handles {
  private val cleaner: Cleaner = Cleaner.create()

  /** The open handles. They lie outside their owner, which the cleaner must not keep reachable. */
  private final class Open extends Runnable {
    private val ids = mutable.Set.empty[Long]
    private var closed = false

    def add(id: Long): Long = synchronized {
      if (closed) {
        Native.api.close(id)
        throw new IllegalStateException("The network is closed; make a new one.")
      }
      ids += id
      id
    }

    def remove(id: Long): Unit = synchronized(if (ids.remove(id)) Native.api.close(id))

    override def run(): Unit = synchronized {
      closed = true
      ids.foreach(Native.api.close(_))
      ids.clear()
    }
  }
}

package firesteel.bridge

import java.lang.ref.Cleaner
import java.util.concurrent.atomic.AtomicBoolean
import java.util.concurrent.{CompletableFuture, TimeUnit}

import scala.collection.mutable

/**
 * Caches native objects, such as weights and tokenizers, for all tasks and jobs of this JVM. Tasks
 * lease an entry. One that has no lease is freed when its model is garbage-collected, when it has
 * been idle for a while, or when a new network would fill half of the memory limit.
 */
private[firesteel] object NativeCache {
  private val IdleMinutes: Long = 10

  private val entries = mutable.Map.empty[AnyRef, Entry]
  private val cleaner: Cleaner = Cleaner.create()
  private var sweeping = false

  private final class Entry(var make: Handles => Any, var stays: Boolean) {
    val handles: Handles = new Handles
    var holders: Int = 0
    var isStale: Boolean = false

    lazy val value: Any = {
      val made = make(handles)
      make = null // It may hold a whole model on the heap.
      made
    }
  }

  final class Lease[A] private[NativeCache] (entry: Entry) extends AutoCloseable {
    private val isOpen = new AtomicBoolean(true)

    def value: A = entry.value.asInstanceOf[A]

    /** Ends the lease. It is safe to call twice. */
    override def close(): Unit = if (isOpen.getAndSet(false)) release(entry)
  }

  /**
   * The first caller of the lease's `value` makes the object, while other callers wait.
   *
   * @param stays whether the entry stays cached once its last lease has been closed
   */
  def lease[A](key: AnyRef, stays: Boolean = true)(make: Handles => A): Lease[A] = synchronized {
    if (!entries.contains(key)) makeRoom(0L)
    val entry = entries.getOrElseUpdate(key, new Entry(make, stays))
    entry.holders += 1
    entry.isStale = false
    new Lease(entry)
  }

  /** Leases the object of this key for the duration of `use`. */
  def using[A, R](key: AnyRef)(make: Handles => A)(use: A => R): R = {
    val leased = lease(key)(make)
    try use(leased.value)
    finally leased.close()
  }

  /**
   * Returns `source`, and evicts the key once `source` has been garbage-collected. A model on the
   * driver, or its broadcast on an executor, keeps `source` alive for as long as the model lives.
   */
  def tiedTo[S <: AnyRef](key: AnyRef, source: S): S = {
    cleaner.register(source, () => evict(key))
    source
  }

  /** Frees the idle entries if allocating `bytes` more would pass half of the memory limit. */
  def makeRoom(bytes: Long): Unit = synchronized {
    if (entries.nonEmpty && bytes > MemoryLimit.spareBytes) dropIdle()
  }

  def dropIdle(): Unit = drop(_ => true)

  private def drop(selected: Entry => Boolean): Unit = synchronized {
    for ((key, entry) <- entries.toVector if entry.holders == 0 && selected(entry)) {
      entries -= key
      entry.handles.close()
    }
  }

  private def evict(key: AnyRef): Unit = synchronized {
    for (entry <- entries.get(key)) {
      entry.stays = false
      drop(_ eq entry)
    }
  }

  private def release(entry: Entry): Unit = synchronized {
    entry.holders -= 1
    if (!entry.stays) drop(_ eq entry) else if (!sweeping) sweepLater()
  }

  /** Frees the entries that have had no lease since the previous sweep, `IdleMinutes` ago. */
  private def sweep(): Unit = synchronized {
    drop(_.isStale)
    for (entry <- entries.values) entry.isStale = entry.holders == 0
    sweeping = false
    if (entries.nonEmpty) sweepLater()
  }

  private def sweepLater(): Unit = {
    sweeping = true
    CompletableFuture.delayedExecutor(IdleMinutes, TimeUnit.MINUTES, _.run()).execute(() => sweep())
  }
}

package firesteel.task

import java.util.concurrent.{CompletableFuture, TimeUnit}

import firesteel.nn.TrainableNetwork

/**
 * An executor's cache of training networks, with their native memory and threads. A task leaves its
 * network here, and the next task of the same fit takes it.
 *
 * An executor is never told that a fit has ended, so a network is freed after a second or two
 * without use.
 */
private[firesteel] object IdleNetworks {
  private final class Idle(val fitKey: AnyRef, val threads: Int, val trainable: TrainableNetwork) {
    var isStale: Boolean = false
  }

  private var idle: List[Idle] = Nil
  private var sweeping: Boolean = false

  /**
   * Removes and returns a cached network of this fit. If there is none, the caller is about to
   * allocate one, so all other cached networks are freed to make room.
   */
  def take(fitKey: AnyRef, threads: Int): Option[TrainableNetwork] = synchronized {
    val found = idle.find(entry => entry.fitKey == fitKey && entry.threads == threads)
    if (found.isEmpty) dropAll() else idle = idle.filterNot(found.contains)
    found.map(_.trainable)
  }

  def leave(fitKey: AnyRef, threads: Int, trainable: TrainableNetwork): Unit = synchronized {
    idle ::= new Idle(fitKey, threads, trainable)
    if (!sweeping) sweepLater()
  }

  def drop(fitKey: AnyRef): Unit = free(_.fitKey == fitKey)

  def dropAll(): Unit = free(_ => true)

  private def free(shouldFree: Idle => Boolean): Unit = synchronized {
    val (freed, others) = idle.partition(shouldFree)
    idle = others
    freed.foreach(_.trainable.network.close())
  }

  /** Frees the networks that have been idle since the previous sweep, a second ago. */
  private def sweep(): Unit = synchronized {
    free(_.isStale)
    idle.foreach(_.isStale = true)
    sweeping = false
    if (idle.nonEmpty) sweepLater()
  }

  private def sweepLater(): Unit = {
    sweeping = true
    CompletableFuture.delayedExecutor(1, TimeUnit.SECONDS, _.run()).execute(() => sweep())
  }
}

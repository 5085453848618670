package firesteel.task

import java.util.concurrent.{CompletableFuture, TimeUnit}

import firesteel.bridge.MemoryLimit
import firesteel.nn.TrainableNetwork

/**
 * An executor's cache of training networks, with their native memory and threads. A task leaves its
 * network here, and the next task of the same fit takes it.
 *
 * An executor is never told that a fit has ended, so a network is freed after a second or two
 * without use. One that has the only copy of the fit's latest weights waits for half a minute, and
 * makes room for others only if it must. Losing it costs only time, since the driver then repeats
 * those steps.
 */
private[firesteel] object IdleNetworks {
  private final class Idle(val fitKey: AnyRef, val threads: Int, val trainable: TrainableNetwork) {
    val isUnsaved: Boolean = trainable.unsavedStep.nonEmpty
    var secondsLeft: Int = if (isUnsaved) 30 else 1
  }

  private var idle: List[Idle] = Nil
  private var sweeping: Boolean = false

  /**
   * Removes and returns a cached network of this fit, with the threads that it was made for. If
   * there is none, the caller is about to allocate one, so others are freed to make room.
   */
  def take(fitKey: AnyRef, threads: Int): Option[(TrainableNetwork, Int)] = synchronized {
    val ofFit = idle.filter(_.fitKey == fitKey)
    val found = ofFit.find(_.isUnsaved).orElse(ofFit.find(_.threads == threads))
    if (found.isEmpty) dropSpare() else idle = idle.filterNot(found.contains)
    found.map(entry => entry.trainable -> entry.threads)
  }

  def leave(fitKey: AnyRef, threads: Int, trainable: TrainableNetwork): Unit = synchronized {
    idle ::= new Idle(fitKey, threads, trainable)
    if (!sweeping) sweepLater()
  }

  def drop(fitKey: AnyRef): Unit = free(_.fitKey == fitKey)

  def dropAll(): Unit = free(_ => true)

  /** Frees the networks that no fit depends on, and the others too if memory is getting short. */
  def dropSpare(): Unit = {
    free(!_.isUnsaved)
    if (synchronized(idle.nonEmpty) && MemoryLimit.spareBytes < 0) dropAll()
  }

  private def free(shouldFree: Idle => Boolean): Unit = synchronized {
    val (freed, others) = idle.partition(shouldFree)
    idle = others
    freed.foreach(_.trainable.network.close())
  }

  /** Runs once a second, and frees the networks that have been idle for too long. */
  private def sweep(): Unit = synchronized {
    free(_.secondsLeft == 0)
    idle.foreach(_.secondsLeft -= 1)
    sweeping = false
    if (idle.nonEmpty) sweepLater()
  }

  private def sweepLater(): Unit = {
    sweeping = true
    CompletableFuture.delayedExecutor(1, TimeUnit.SECONDS, _.run()).execute(() => sweep())
  }
}

package firesteel.task

import java.util.concurrent.{CompletableFuture, TimeUnit}

import firesteel.nn.Trainee

/**
 * The networks that a fit's tasks leave to its next ones in this JVM, with their memory and
 * threads. An executor never hears that a fit has ended, so one that waits for a second or two is
 * freed.
 */
private[firesteel] object IdleNetworks {
  private final class Idle(val fit: AnyRef, val threads: Int, val trainee: Trainee) {
    var isStale: Boolean = false
  }

  private var idle: List[Idle] = Nil
  private var sweeping: Boolean = false

  /** Without one, the caller makes its own, for which all others make room. */
  def take(fit: AnyRef, threads: Int): Option[Trainee] = synchronized {
    val found = idle.find(own => own.fit == fit && own.threads == threads)
    if (found.isEmpty) dropAll() else idle = idle.filterNot(found.contains)
    found.map(_.trainee)
  }

  def leave(fit: AnyRef, threads: Int, trainee: Trainee): Unit = synchronized {
    idle ::= new Idle(fit, threads, trainee)
    if (!sweeping) sweepLater()
  }

  def drop(fit: AnyRef): Unit = free(_.fit == fit)

  def dropAll(): Unit = free(_ => true)

  private def free(picks: Idle => Boolean): Unit = synchronized {
    val (picked, others) = idle.partition(picks)
    idle = others
    picked.foreach(_.trainee.network.close())
  }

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

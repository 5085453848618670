package firesteel.ml.scoring

import java.util.concurrent.{CompletableFuture, TimeUnit}

import org.apache.spark.TaskContext

import firesteel.nn.Network

/**
 * Keeps running networks between single-row calls such as `predict`, because starting one copies
 * all its weights into native memory. Each concurrent caller gets its own.
 *
 * A model has no `close`, so a sweep runs every second while any network is idle. It closes the
 * `stale` ones, which were already idle at the last sweep, and the `recent` ones then become stale.
 */
private[firesteel] final class NetworkPool(start: () => Network) {
  private var recent = List.empty[Network]
  private var stale = List.empty[Network]
  private var sweeping = false

  def lend[A](use: Network => A): A = {
    val network = take().getOrElse(startOwned())
    // A network that failed might fail every later call too, so it is not kept.
    val result =
      try use(network)
      catch {
        case failure: Throwable =>
          network.close()
          throw failure
      }
    giveBack(network)
    result
  }

  /** If a task calls `predict`, from a UDF for instance, the idle networks are closed when it ends. */
  private def startOwned(): Network = {
    Option(TaskContext.get()).foreach(_.addTaskCompletionListener[Unit](_ => closeIdle()))
    start()
  }

  private def closeIdle(): Unit = synchronized {
    (recent ::: stale).foreach(_.close())
    recent = Nil
    stale = Nil
  }

  private def take(): Option[Network] = synchronized {
    val spare = recent.headOption.orElse(stale.headOption)
    if (recent.nonEmpty) recent = recent.tail else stale = stale.drop(1)
    spare
  }

  private def giveBack(network: Network): Unit = synchronized {
    recent ::= network
    if (!sweeping) sweepLater()
  }

  /** Frees the networks that nobody took since the last sweep. */
  private def sweep(): Unit = synchronized {
    stale.foreach(_.close())
    stale = recent
    recent = Nil
    sweeping = false
    if (stale.nonEmpty) sweepLater()
  }

  private def sweepLater(): Unit = {
    sweeping = true
    CompletableFuture.delayedExecutor(1, TimeUnit.SECONDS, _.run()).execute(() => sweep())
  }
}

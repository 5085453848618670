package firesteel.ml.scoring

import java.util.concurrent.{CompletableFuture, TimeUnit}

import org.apache.spark.TaskContext

import firesteel.nn.Network

/**
 * Running networks kept between single-row calls, because starting one packs all its weights. Each
 * caller gets one to itself. A model has no `close`, so one left unused for a while is freed.
 */
private[firesteel] final class NetworkPool(start: () => Network) {
  private var recent = List.empty[Network]
  private var stale = List.empty[Network]
  private var sweeping = false

  def lend[A](use: Network => A): A = {
    val network = take().getOrElse(startOwned())
    // One that failed may fail every later call too.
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

  /** A task that calls `predict`, from a UDF say, frees the idle networks as it ends. */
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

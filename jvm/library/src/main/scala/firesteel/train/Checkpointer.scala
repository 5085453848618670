package firesteel.train

import java.util.Locale

import firesteel.nn.io.NetworkWeights
import firesteel.nn.tensors.{ValueStore, Values}
import firesteel.task.NetworkSpec
import firesteel.train.checkpoint.{Checkpoints, Snapshot}
import firesteel.train.transfer.Scratch

/**
 * Connects one fit to its checkpoint folder. It checks that the latest checkpoint belongs to this
 * fit, and adds what is not specific to a solver, such as the history, to each new one.
 */
private[train] final class Checkpointer(folder: Checkpoints, spec: NetworkSpec, maxIter: Int)
    extends AutoCloseable {

  /** Holds the checkpoint that is resumed, on disk, until the solver has copied what it needs. */
  private val disk = new Scratch(heapBytes = 0)
  private var isForgotten: Boolean = false
  private var sharedEntries: Snapshot = Snapshot()

  private lazy val latest: Option[Snapshot] = {
    val found = folder.latest(disk)
    if (found.exists(_.number("epochs") > maxIter)) {
      folder.refuse(s"it has gone beyond maxIter $maxIter")
    }
    found
  }

  /** The checkpoint to resume from, if there is one and `forget` has not been called. */
  def saved: Option[Snapshot] = if (isForgotten) None else latest

  /** Frees the checkpoint that was read. Call it once the solver has restored itself. */
  def forget(): Unit = {
    isForgotten = true
    disk.close()
  }

  override def close(): Unit = forget()

  /** Whether the next `saveIfDue` will save, even if it is not required to. */
  def isDue: Boolean = folder.due

  /**
   * The frozen weights, the initial layer state and the embedding tables of the checkpoint. The
   * other trained weights are left at zero, because the solver restores those itself.
   */
  def start: Option[NetworkWeights] = saved.map { snapshot =>
    val weights = Values.zeros(spec.plan.weightCount, spec.precision)
    spec.plan.frozen.of(weights).write(0, snapshot.values("frozen"))
    NetworkWeights(
      weights,
      snapshot.doubles("initialState"),
      snapshot.series("table").map(_.onHeap))
  }

  /** Refuses a checkpoint of other rows, and prepares the entries that every new checkpoint shares. */
  def begin(fit: FitContext, data: Seq[TrainingData], frozen: ValueStore): Unit = {
    val signature = fit.progress.describing("measuring the rows")(data.flatMap(_.signature)).toArray
    for (snapshot <- saved) {
      checkRows(snapshot.doubles("data"), signature)
      val reached = "%.2f".formatLocal(Locale.ROOT, snapshot.number("epochs"))
      fit.progress.info(s"resuming at $reached of $maxIter")
    }
    // The tables are updated in place, so each checkpoint gets their values at that time.
    sharedEntries = Snapshot()
      .add("data", signature)
      .add("frozen", frozen)
      .add("initialState", fit.state)
      .addSeries("table", fit.tables)
  }

  /** Saves a checkpoint if `isRequired`, or if enough time has passed since the last one. */
  def saveIfDue(run: SolverRun, history: History, isRequired: Boolean): Unit =
    if (isRequired || isDue) {
      for (solverEntries <- run.snapshot) {
        val joined =
          Snapshot(sharedEntries.vectors ++ solverEntries.vectors).add("epochs", run.epochs)
        folder.save(history.addedTo(joined))
      }
    }

  /**
   * Compares two values of `TrainingData.signature`, which start with the row count. The tolerance
   * allows for rounding in sums that were taken in another order.
   */
  private def checkRows(before: Array[Double], now: Array[Double]): Unit = {
    if (before.head != now.head) {
      folder.refuse(s"it had ${before.head.toLong} training rows, not ${now.head.toLong}")
    }
    if (before.zip(now).exists { case (was, is) => (was - is).abs > 1e-7 * was }) {
      folder.refuse("it had other rows")
    }
  }
}

package firesteel.train

import java.util.Locale

import firesteel.nn.io.NetworkWeights
import firesteel.nn.tensors.Values
import firesteel.task.NetworkSpec
import firesteel.train.checkpoint.{Checkpoints, Snapshot}

/**
 * Connects one fit to its checkpoint folder. It checks that the latest checkpoint belongs to this
 * fit, and adds what is not specific to a solver, such as the history, to each new one.
 */
private[train] final class Checkpointer(folder: Checkpoints, spec: NetworkSpec, maxIter: Int) {
  private var latest: Option[Snapshot] = folder.latest()
  private var sharedEntries: Snapshot = Snapshot()

  if (saved.exists(_.number("epochs") > maxIter)) {
    folder.refuse(s"it has gone beyond maxIter $maxIter")
  }

  /** The checkpoint to resume from, if there is one and `forget` has not been called. */
  def saved: Option[Snapshot] = latest

  /** Frees the checkpoint that was read. Call it once the solver has restored itself. */
  def forget(): Unit = latest = None

  /**
   * The frozen weights, the initial layer state and the embedding tables of the checkpoint. The
   * other trained weights are left at zero, because the solver restores those itself.
   */
  def start: Option[NetworkWeights] = saved.map { snapshot =>
    val blank = Values.zeros(spec.plan.weightCount, spec.precision)
    val frozen = snapshot.values("frozen").in(spec.precision)
    NetworkWeights(
      spec.plan.frozen.replaced(blank, frozen),
      snapshot.doubles("initialState"),
      snapshot.series("table"))
  }

  /** Refuses a checkpoint of other rows, and prepares the entries that every new checkpoint shares. */
  def begin(fit: FitContext, data: Seq[TrainingData], frozen: Values): Unit = {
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
    if (isRequired || folder.due) {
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

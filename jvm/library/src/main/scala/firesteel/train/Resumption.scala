package firesteel.train

import java.util.Locale

import firesteel.nn.io.Learned
import firesteel.nn.tensors.Values
import firesteel.task.NetworkSpec
import firesteel.train.checkpoint.{Checkpoints, Snapshot}

/** What a checkpoint holds beside the solver's own snapshot, and whether this fit may resume it. */
private[train] final class Resumption(folder: Checkpoints, spec: NetworkSpec, maxIter: Int) {
  private var latest: Option[Snapshot] = folder.latest()
  private var ofTheFit: Snapshot = Snapshot()

  if (saved.exists(_.number("epochs") > maxIter)) {
    folder.refuse(s"it has gone beyond maxIter $maxIter")
  }

  def saved: Option[Snapshot] = latest

  /** Frees what was read, once the fit has taken it over. */
  def forget(): Unit = latest = None

  /** The frozen weights, the first state and the tables. The solver restores the rest itself. */
  def start: Option[Learned] = saved.map { snapshot =>
    val blank = Values.zeros(spec.plan.weightCount, spec.precision)
    val frozen = snapshot.values("frozen").in(spec.precision)
    Learned(
      spec.plan.frozen.replaced(blank, frozen),
      snapshot.doubles("initialState"),
      snapshot.series("table"))
  }

  def begin(fit: Fit, data: Seq[TrainingData], frozen: Values): Unit = {
    val signature = fit.progress.describing("measuring the rows")(data.flatMap(_.signature)).toArray
    for (snapshot <- saved) {
      checkRows(snapshot.doubles("data"), signature)
      val reached = "%.2f".formatLocal(Locale.ROOT, snapshot.number("epochs"))
      fit.progress.info(s"resuming at $reached of $maxIter")
    }
    // The tables change in place, so each checkpoint has them as they then are.
    ofTheFit = Snapshot()
      .add("data", signature)
      .add("frozen", frozen)
      .add("initialState", fit.state)
      .addSeries("table", fit.tables)
  }

  def offer(run: Run, history: History, urgent: Boolean): Unit =
    if (urgent || folder.due) {
      for (ofTheRun <- run.snapshot) {
        val joined = Snapshot(ofTheFit.vectors ++ ofTheRun.vectors).add("epochs", run.epochs)
        folder.save(history.addedTo(joined))
      }
    }

  private def checkRows(before: Array[Double], now: Array[Double]): Unit = {
    if (before.head != now.head) {
      folder.refuse(s"it had ${before.head.toLong} training rows, not ${now.head.toLong}")
    }
    if (before.zip(now).exists { case (was, is) => (was - is).abs > 1e-7 * was }) {
      folder.refuse("it had other rows")
    }
  }
}

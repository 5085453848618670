package firesteel.train

import firesteel.nn.io.Learned
import firesteel.nn.tensors.Values
import firesteel.train.checkpoint.Snapshot

/** An epoch, or a full-batch iteration, counted from 1. */
private[firesteel] final case class Epoch(
    number: Int,
    loss: Double,
    validation: Option[Scores],
    rowsPerSecond: Double,
    seconds: Double)

/**
 * The epochs so far, and what was trained as of the one that validated best.
 *
 * @param prefersLater whether a later epoch wins unless it is worse by more than the loss's usual
 *   jitter. An early one may win by luck where all validation rows err together.
 */
private[firesteel] final case class History(
    epochs: Vector[Epoch] = Vector.empty,
    best: Option[Learned] = None,
    prefersLater: Boolean = false) {

  /** The first with the lowest finite validation loss, unless it `prefersLater`. */
  def bestEpoch: Option[Int] = {
    var lowest = Double.PositiveInfinity
    var found = Option.empty[Int]
    for (epoch <- epochs; scores <- epoch.validation) {
      if (scores.loss < lowest + tolerance(epoch.number)) found = Some(epoch.number)
      if (scores.loss < lowest) lowest = scores.loss
    }
    found
  }

  /** Twice the median change of the validation loss, over the first `count` epochs. */
  private def tolerance(count: Int): Double =
    if (!prefersLater || count < 4) 0
    else {
      val losses = epochs.take(count).flatMap(_.validation).map(_.loss)
      val changes = losses.zip(losses.tail).map { case (last, next) => (next - last).abs }.toArray
      java.util.Arrays.sort(changes)
      2 * changes((changes.length - 1) / 2)
    }

  def add(epoch: Epoch, learned: => Learned): History = {
    val longer = copy(epochs = epochs :+ epoch)
    if (longer.bestEpoch.contains(epoch.number)) longer.copy(best = Some(learned)) else longer
  }

  def outOfPatience(patience: Int): Boolean = epochs.lastOption.exists { last =>
    last.validation.nonEmpty && last.number - bestEpoch.getOrElse(0) >= patience
  }

  def addedTo(snapshot: Snapshot): Snapshot = {
    val validated = epochs.flatMap(_.validation)
    val recorded = snapshot
      .add("history.loss", epochs.map(_.loss).toArray)
      .add("history.validationLoss", validated.map(_.loss).toArray)
      .add("history.validationMetric", validated.map(_.metric).toArray)
      .add("history.rowsPerSecond", epochs.map(_.rowsPerSecond).toArray)
      .add("history.seconds", epochs.map(_.seconds).toArray)
    best.fold(recorded) { learned =>
      recorded
        .add("best.weights", learned.weights)
        .add("best.state", learned.state)
        .addSeries("best.table", learned.tables)
    }
  }
}

private[firesteel] object History {
  def from(snapshot: Snapshot): History = {
    def column(name: String): Values = snapshot.values(s"history.$name")
    val validated = column("validationLoss").length > 0
    val epochs = Vector.tabulate(column("loss").length) { at =>
      def scores = Scores(column("validationLoss")(at), column("validationMetric")(at))
      val validation = if (validated) Some(scores) else None
      Epoch(
        at + 1,
        column("loss")(at),
        validation,
        column("rowsPerSecond")(at),
        column("seconds")(at))
    }
    def best = Learned(
      snapshot.values("best.weights"),
      snapshot.doubles("best.state"),
      snapshot.series("best.table"))
    History(epochs, if (History(epochs).bestEpoch.nonEmpty) Some(best) else None)
  }
}

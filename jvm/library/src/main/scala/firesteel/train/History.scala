package firesteel.train

import firesteel.nn.tensors.ValueStore
import firesteel.train.checkpoint.Snapshot
import firesteel.train.transfer.Scratch

/** The trained weights outside embedding tables, the layers' state, and the trained tables. */
private[firesteel] final case class TrainedWeights(
    dense: ValueStore,
    state: Array[Double],
    tables: IndexedSeq[ValueStore]) {
  def copiedTo(scratch: Scratch): TrainedWeights =
    TrainedWeights(scratch.copyOf(dense), state, tables.map(scratch.copyOf))

  def free(scratch: Scratch): Unit = (dense +: tables).foreach(scratch.free)
}

/** The record of one epoch, or of one full-batch iteration. Numbers count from 1. */
private[firesteel] final case class Epoch(
    number: Int,
    loss: Double,
    validation: Option[LossAndMetric],
    rowsPerSecond: Double,
    seconds: Double)

/**
 * The epochs so far, and the weights of the best one. Early stopping is decided from this.
 *
 * @param prefersLater whether a later epoch counts as the best unless its validation loss is worse
 *   by more than the usual noise. This guards against an early epoch that won by luck, which
 *   happens when the errors of all validation rows are correlated
 */
private[firesteel] final case class History(
    epochs: Vector[Epoch] = Vector.empty,
    best: Option[TrainedWeights] = None,
    prefersLater: Boolean = false) {

  /**
   * The first epoch with the lowest finite validation loss, or a later one if `prefersLater` is
   * set.
   */
  def bestEpoch: Option[Int] = {
    var lowest = Double.PositiveInfinity
    var found = Option.empty[Int]
    for (epoch <- epochs; scores <- epoch.validation) {
      if (scores.loss < lowest + tolerance(epoch.number)) found = Some(epoch.number)
      if (scores.loss < lowest) lowest = scores.loss
    }
    found
  }

  /**
   * The noise that `prefersLater` allows: twice the median change of the validation loss from one
   * epoch to the next, over the first `count` epochs.
   */
  private def tolerance(count: Int): Double =
    if (!prefersLater || count < 4) 0
    else {
      val losses = epochs.take(count).flatMap(_.validation).map(_.loss)
      val changes = losses.zip(losses.tail).map { case (last, next) => (next - last).abs }.toArray
      java.util.Arrays.sort(changes)
      2 * changes((changes.length - 1) / 2)
    }

  /** Appends an epoch. `learned` is evaluated, and kept, only if that epoch is the best so far. */
  def add(epoch: Epoch, learned: => TrainedWeights): History = {
    val longer = copy(epochs = epochs :+ epoch)
    if (longer.bestEpoch.contains(epoch.number)) longer.copy(best = Some(learned)) else longer
  }

  def outOfPatience(patience: Int): Boolean = epochs.lastOption.exists { last =>
    last.validation.nonEmpty && last.number - bestEpoch.getOrElse(0) >= patience
  }

  /** Adds the history and the best weights to a checkpoint. `History.from` reads them back. */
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
        .add("best.weights", learned.dense)
        .add("best.state", learned.state)
        .addSeries("best.table", learned.tables)
    }
  }
}

private[firesteel] object History {

  /** Reads a checkpoint's history, and copies its best weights to `scratch`. */
  def from(snapshot: Snapshot, scratch: Scratch): History = {
    val columns = Seq("loss", "validationLoss", "validationMetric", "rowsPerSecond", "seconds")
    val column = columns.map(name => name -> snapshot.doubles(s"history.$name")).toMap
    val validated = column("validationLoss").length > 0
    val epochs = Vector.tabulate(column("loss").length) { at =>
      def scores = LossAndMetric(column("validationLoss")(at), column("validationMetric")(at))
      val validation = if (validated) Some(scores) else None
      Epoch(
        at + 1,
        column("loss")(at),
        validation,
        column("rowsPerSecond")(at),
        column("seconds")(at))
    }
    def best = TrainedWeights(
      snapshot.values("best.weights"),
      snapshot.doubles("best.state"),
      snapshot.series("best.table")).copiedTo(scratch)
    History(epochs, if (History(epochs).bestEpoch.nonEmpty) Some(best) else None)
  }
}

package firesteel.train.rounds

import firesteel.train.checkpoint.Snapshot

/**
 * Where training stands between two rounds, apart from the weights.
 *
 * @param step counts from 0, through all epochs
 */
private final case class Standing(
    step: Long,
    state: Array[Double],
    epochLoss: Double,
    initialLoss: Double) {
  def addedTo(snapshot: Snapshot): Snapshot = snapshot
    .add("step", step.toDouble)
    .add("state", state)
    .add("epochLoss", epochLoss)
    .add("initialLoss", initialLoss)
}

private object Standing {
  def from(saved: Snapshot): Standing =
    Standing(
      saved.number("step").toLong,
      saved.doubles("state"),
      saved.number("epochLoss"),
      saved.number("initialLoss"))
}

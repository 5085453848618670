package firesteel.train.rounds

import firesteel.train.checkpoint.Snapshot

/**
 * How far [[LocalSgd]] has come, between two rounds. With the weights, it is enough to resume.
 *
 * @param step the number of optimizer steps taken, across all epochs
 * @param state the layers' state, such as batch norm's running statistics
 * @param epochLoss what the finished rounds of the current epoch contribute to its mean loss
 * @param initialLoss the loss of the fit's first step, or NaN until that has been taken
 */
private final case class TrainingPosition(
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

private object TrainingPosition {
  def from(saved: Snapshot): TrainingPosition =
    TrainingPosition(
      saved.number("step").toLong,
      saved.doubles("state"),
      saved.number("epochLoss"),
      saved.number("initialLoss"))
}

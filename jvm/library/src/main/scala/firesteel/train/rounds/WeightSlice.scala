package firesteel.train.rounds

import firesteel.nn.Trainee
import firesteel.nn.tensors.Values
import firesteel.train.rounds.BFloat16Array.inStretches

/**
 * Some neighbouring weights as a round starts from them.
 *
 * @param memory the solver's last slot, if it has any: Adam's squares, or the velocity
 */
private[rounds] final class WeightSlice(
    val start: Int,
    val weights: Values,
    val memory: BFloat16Array)
    extends Serializable {
  def length: Int = weights.length

  def load(trainee: Trainee, solver: Trainee#Updater): Unit = {
    trainee.setWeights(start, weights)
    inStretches(memory.length) { (at, values) =>
      memory.read(at, values)
      solver.setLastSlot(start + at, Values.of(values))
    }
  }

  def stepIn(trainee: Trainee): BFloat16Array = {
    val step = new BFloat16Array(length)
    inStretches(length) { (at, values) =>
      trainee.readWeights(start + at, Values.of(values))
      step.putSteps(at, values, weights.floats)
    }
    step
  }

  def memoryIn(solver: Trainee#Updater): BFloat16Array = {
    val latest = new BFloat16Array(memory.length)
    inStretches(memory.length) { (at, values) =>
      solver.readLastSlot(start + at, Values.of(values))
      latest.put(at, values)
    }
    latest
  }

  /**
   * Takes a merged step in place, and then leads it by `momentum` times the move of the mean.
   *
   * @param lead how far the weights lie beyond the mean
   */
  def advance(change: Change, lead: BFloat16Array, momentum: Double): Unit = {
    lead.assign(BFloat16Array.weightedSum(Seq(change.step, lead).map(_ -> momentum.toFloat)))
    for (term <- Seq(change.step, lead)) term.addTo(weights.floats, 0, 0, length, 1f)
    change.memory.foreach(memory.assign)
  }
}

/** The mean, over `rows` rows, of workers' steps in one slice, and of any memory that they sent. */
private[rounds] final class Change(
    val rows: Long,
    val step: BFloat16Array,
    val memory: Option[BFloat16Array])
    extends Serializable

private[rounds] object Change {

  /** The order of `all` decides the last bits. */
  def mean(all: Seq[Change]): Change = {
    def meanOf(some: Seq[Change])(part: Change => BFloat16Array): BFloat16Array = {
      val rows = some.map(_.rows).sum.toDouble
      BFloat16Array.weightedSum(some.map(own => part(own) -> (own.rows.toDouble / rows).toFloat))
    }
    val senders = all.filter(_.memory.nonEmpty)
    val memory = if (senders.isEmpty) None else Some(meanOf(senders)(_.memory.get))
    new Change(all.map(_.rows).sum, meanOf(all)(_.step), memory)
  }
}

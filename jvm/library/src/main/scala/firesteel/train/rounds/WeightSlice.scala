package firesteel.train.rounds

import firesteel.nn.{Trainee, Values}
import firesteel.train.rounds.Halves.inStretches

/**
 * Some neighbouring weights as a round starts from them.
 *
 * @param memory the solver's last slot, if it has any: Adam's squares, or the velocity
 */
private[rounds] final class WeightSlice(val start: Int, val weights: Values, val memory: Halves)
    extends Serializable {
  def length: Int = weights.length

  def load(trainee: Trainee, solver: Trainee#Updater): Unit = {
    trainee.setWeights(start, weights)
    inStretches(memory.length) { (at, values) =>
      memory.addTo(values, at, 1f)
      solver.setLastSlot(start + at, Values.of(values))
    }
  }

  /** What a worker has made of it. */
  def changeIn(trainee: Trainee, solver: Trainee#Updater, rows: Long): Change = {
    val change = new Change(rows, new Halves(length), new Halves(memory.length))
    val before = weights.floats
    inStretches(length) { (at, values) =>
      trainee.readWeights(start + at, Values.of(values))
      var index = 0
      while (index < values.length) {
        values(index) -= before(at + index)
        index += 1
      }
      change.step.put(at, values)
    }
    inStretches(memory.length) { (at, values) =>
      solver.readLastSlot(start + at, Values.of(values))
      change.memory.put(at, values)
    }
    change
  }

  /**
   * Takes a merged step in place, and then leads it by `momentum` times the move of the mean.
   *
   * @param lead how far the weights lie beyond the mean
   */
  def advance(change: Change, lead: Halves, momentum: Double): Unit = {
    val own = weights.floats
    def addToWeights(term: Halves): Unit = inStretches(length) { (at, values) =>
      System.arraycopy(own, at, values, 0, values.length)
      term.addTo(values, at, 1f)
      System.arraycopy(values, 0, own, at, values.length)
    }
    addToWeights(change.step)
    inStretches(length) { (at, values) =>
      change.step.addTo(values, at, momentum.toFloat)
      lead.addTo(values, at, momentum.toFloat)
      lead.put(at, values)
    }
    addToWeights(lead)
    memory.assign(change.memory)
  }
}

/** The mean, over `rows` rows, of workers' steps in one slice, and of the memory that they end with. */
private[rounds] final class Change(val rows: Long, val step: Halves, val memory: Halves)
    extends Serializable

private[rounds] object Change {

  /** The order of `all` decides the last bits. */
  def mean(all: Seq[Change]): Change = {
    val rows = all.map(_.rows).sum
    def meanOf(part: Change => Halves): Halves = {
      val merged = new Halves(part(all.head).length)
      inStretches(merged.length) { (at, sums) =>
        for (own <- all) part(own).addTo(sums, at, (own.rows.toDouble / rows.toDouble).toFloat)
        merged.put(at, sums)
      }
      merged
    }
    new Change(rows, meanOf(_.step), meanOf(_.memory))
  }
}

package firesteel.train.rounds

import firesteel.nn.TrainableNetwork
import firesteel.nn.tensors.Values
import firesteel.train.rounds.BFloat16Array.inChunks

/**
 * A contiguous part of the dense weights (those outside embedding tables), as the next round of
 * [[SlicedDeltaAveraging]] starts from them. The driver broadcasts it, each worker loads it and
 * later reports its change from it, and the driver then calls `advance` with the mean of those
 * changes.
 *
 * @param start the offset of the slice in the trained weights
 * @param optimizerState the same part of the optimizer's last slot, which is Adam's second moment
 *   or SGD's velocity. It has length 0 if the optimizer keeps no state
 */
private[rounds] final class WeightSlice(
    val start: Int,
    val weights: Values,
    val optimizerState: BFloat16Array)
    extends Serializable {
  def length: Int = weights.length

  /** On a worker, writes these weights into its network, and this state into its optimizer. */
  def load(trainable: TrainableNetwork, solver: TrainableNetwork#Updater): Unit = {
    trainable.setWeights(start, weights)
    inChunks(optimizerState.length) { (at, values) =>
      optimizerState.read(at, values)
      solver.setLastSlot(start + at, Values.of(values))
    }
  }

  /** How far a worker's weights have moved from this slice. */
  def deltaIn(trainable: TrainableNetwork): BFloat16Array = {
    val delta = new BFloat16Array(length)
    inChunks(length) { (at, values) =>
      trainable.readWeights(start + at, Values.of(values))
      delta.putDifferences(at, values, weights.floats)
    }
    delta
  }

  /** A worker's present values of this slice's `optimizerState`. */
  def optimizerStateIn(solver: TrainableNetwork#Updater): BFloat16Array = {
    val latest = new BFloat16Array(optimizerState.length)
    inChunks(optimizerState.length) { (at, values) =>
      solver.readLastSlot(start + at, Values.of(values))
      latest.put(at, values)
    }
    latest
  }

  /**
   * Applies the workers' averaged delta in place, with Nesterov momentum: the weights end up beyond
   * the new average by `momentum` times the distance that the average has moved.
   *
   * @param lookAhead the offset of these weights from the average, which is updated too
   */
  def advance(delta: SliceDelta, lookAhead: BFloat16Array, momentum: Double): Unit = {
    // The workers began at the old average plus `lookAhead`, so the average moved by both terms.
    lookAhead.assign(BFloat16Array.weightedSum(Seq(
      delta.step,
      lookAhead).map(_ -> momentum.toFloat)))
    for (term <- Seq(delta.step, lookAhead)) term.addTo(weights.floats, 0, 0, length, 1f)
    delta.optimizerState.foreach(optimizerState.assign)
  }
}

/**
 * The mean change of one slice over workers that trained on `rows` rows, and the mean of any
 * optimizer state that they sent.
 *
 * @param step the change in each weight over the whole round
 */
private[rounds] final class SliceDelta(
    val rows: Long,
    val step: BFloat16Array,
    val optimizerState: Option[BFloat16Array])
    extends Serializable

private[rounds] object SliceDelta {

  /**
   * Averages the deltas, weighted by their rows. They are added in the order given, which
   * determines the last bits of the result.
   */
  def mean(all: Seq[SliceDelta]): SliceDelta = {
    def meanOf(some: Seq[SliceDelta])(part: SliceDelta => BFloat16Array): BFloat16Array = {
      val rows = some.map(_.rows).sum.toDouble
      BFloat16Array.weightedSum(some.map(delta =>
        part(delta) -> (delta.rows.toDouble / rows).toFloat))
    }
    val senders = all.filter(_.optimizerState.nonEmpty)
    val optimizerState = if (senders.isEmpty) None else Some(meanOf(senders)(_.optimizerState.get))
    new SliceDelta(all.map(_.rows).sum, meanOf(all)(_.step), optimizerState)
  }
}

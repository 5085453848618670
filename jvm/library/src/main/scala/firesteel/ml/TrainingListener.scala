package firesteel.ml

import firesteel.train.Epoch

/** Follows a fit, on the thread that runs it. An exception that it throws ends the fit. */
trait TrainingListener {

  /** After each epoch, or each iteration of `l-bfgs` or `gd`. */
  def onEpoch(report: EpochReport): Unit

  /** Once `maxIter` is known, which a table's size may decide. */
  private[firesteel] def onStart(maxIter: Int): Unit = ()

  /** After each Spark job that moved the weights, with the epochs so far, such as 2.25. */
  private[firesteel] def onProgress(epochs: Double): Unit = ()
}

/**
 * How an epoch or an iteration went.
 *
 * @param secondsLeft until `maxIter`, at the pace of the latest epochs
 */
final class EpochReport private[firesteel] (record: Epoch, val secondsLeft: Double)
    extends Serializable {

  /** Counted from 1. */
  def epoch: Int = record.number

  /** The objective, with any L2 penalty. For mini-batches it is the mean over the epoch's steps. */
  def loss: Double = record.loss

  /** NaN without validation. */
  def validationLoss: Double = record.validation.fold(Double.NaN)(_.loss)

  /** A classifier's accuracy, or a regressor's root mean squared error; NaN without validation. */
  def validationMetric: Double = record.validation.fold(Double.NaN)(_.metric)

  def rowsPerSecond: Double = record.rowsPerSecond
}

package firesteel.ml

import firesteel.train.Epoch

/**
 * Receives the progress of a fit. It is called on the thread that runs the fit, and an exception
 * that it throws ends the fit.
 */
trait TrainingListener {

  /** Called after each epoch, or after each iteration of `l-bfgs` or `gd`. */
  def onEpoch(report: EpochReport): Unit

  /** Called once `maxIter` is known. The tabular stages choose it from the size of the data. */
  private[firesteel] def onStart(maxIter: Int): Unit = ()

  /**
   * Called after each averaging of the workers' weights, or each iteration, with the number of
   * epochs so far, such as 2.25.
   */
  private[firesteel] def onProgress(epochs: Double): Unit = ()
}

/**
 * The figures of one epoch, or of one iteration of `l-bfgs` or `gd`.
 *
 * @param secondsLeft the estimated time until `maxIter` is reached, at the speed of the latest
 *   epochs
 */
final class EpochReport private[firesteel] (record: Epoch, val secondsLeft: Double)
    extends Serializable {

  /** The number of the epoch, counted from 1. */
  def epoch: Int = record.number

  /**
   * The training loss, including any L2 penalty. For mini-batches it is the mean over the epoch's
   * optimizer steps.
   */
  def loss: Double = record.loss

  /** The loss on the validation rows, or NaN if there are none. */
  def validationLoss: Double = record.validation.fold(Double.NaN)(_.loss)

  /**
   * A classifier's accuracy or a regressor's root mean squared error on the validation rows, or NaN
   * if there are none.
   */
  def validationMetric: Double = record.validation.fold(Double.NaN)(_.metric)

  def rowsPerSecond: Double = record.rowsPerSecond
}

package firesteel.ml

import java.util.UUID
import java.util.concurrent.{
  CancellationException,
  ConcurrentLinkedQueue,
  ExecutionException,
  FutureTask
}

import org.apache.spark.ml.Estimator
import org.apache.spark.ml.param.ParamMap
import org.apache.spark.sql.Dataset

/**
 * Runs a fit on its own thread, so that Python can poll its progress and cancel it without a Py4J
 * callback server. The thread inherits the caller's job group and other local properties. Creating
 * an instance starts the fit. `python/firesteel/ml/_background_fit.py` is the caller.
 */
private[firesteel] final class BackgroundFit(estimator: Estimator[_], dataset: Dataset[_])
    extends TrainingListener {
  private val context = dataset.sparkSession.sparkContext

  /** Marks the fit's Spark jobs, so that `cancel` stops those and no others. */
  private val tag = s"firesteel-${UUID.randomUUID}"
  private val reports = new ConcurrentLinkedQueue[EpochReport]
  @volatile
  private var cancelled: Boolean = false

  /** The epochs finished so far, such as 2.25. */
  @volatile
  var epochs: Double = 0.0

  /** The fit's `maxIter`, or 0 until that is known. */
  @volatile
  var total: Int = 0

  private val task = new FutureTask[Any](() => {
    context.addJobTag(tag)
    // The listener goes on a copy, so that the caller's estimator does not keep it.
    val estimatorCopy = estimator.copy(ParamMap.empty)
    estimatorCopy.asInstanceOf[TrainingEstimator[_]].addListener(this)
    estimatorCopy.fit(dataset)
  })
  private val thread = new Thread(task, "firesteel-fit")
  thread.setDaemon(true)
  thread.start()

  override def onEpoch(report: EpochReport): Unit = reports.add(report)

  override def onStart(maxIter: Int): Unit = total = maxIter

  override def onProgress(reached: Double): Unit = {
    if (cancelled) throw new CancellationException
    epochs = reached
  }

  def isDone: Boolean = task.isDone

  /** The oldest report that has not been read yet, or null if there is none. */
  def nextReport(): EpochReport = reports.poll()

  /** Waits for the fit, and returns its model or throws what it threw. */
  def model(): Any =
    try task.get()
    catch { case failure: ExecutionException => throw failure.getCause }

  /**
   * Cancels the fit, and returns once it has freed its resources. The cancellation is repeated
   * because the fit may start another job at any time until then.
   */
  def cancel(): Unit = {
    cancelled = true
    while (thread.isAlive) {
      context.cancelJobsWithTag(tag)
      thread.join(50)
    }
  }
}

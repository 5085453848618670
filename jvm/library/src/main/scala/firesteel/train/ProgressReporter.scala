package firesteel.train

import java.util.{Locale, UUID}

import org.apache.spark.SparkContext
import org.slf4j.{Logger, LoggerFactory}

import firesteel.task.IdleCores

/** Receives a fit's progress, on the thread that runs the fit. */
private[firesteel] trait ProgressObserver {
  def advanced(epochs: Double): Unit
  def ended(epoch: Epoch, secondsLeft: Double): Unit
}

/**
 * Reports a fit's progress to the log, to the job descriptions in the Spark UI, and to an observer.
 *
 * @param uid the estimator's uid, which starts each message
 * @param metric the name of the validation metric
 */
private[firesteel] final class ProgressReporter(
    val context: SparkContext,
    uid: String,
    solver: Solver,
    metric: String,
    observer: ProgressObserver) {
  val unit: String = if (solver.miniBatch) "epoch" else "iteration"
  private val tag: String = s"firesteel-${UUID.randomUUID}"
  private var status: String = "starting"
  private var rowsThisEpoch: Long = 0L
  private var passNanos: Long = 0L
  private var epochStart: Long = System.nanoTime()
  private var interrupted: Boolean = false

  /**
   * Whether the fit's thread was interrupted. If so, a job may still be running, because Spark
   * cancels jobs asynchronously.
   */
  def wasInterrupted: Boolean = interrupted

  /**
   * Runs `jobs` with `activity` as their description in the Spark UI, after any description that
   * the caller has set.
   */
  def describing[A](activity: String)(jobs: => A): A = {
    val previous = context.getLocalProperty(ProgressReporter.DescriptionKey)
    val description = s"${IdleCores.JobMark}$uid: $activity"
    context.setJobDescription(if (previous == null) description else s"$previous - $description")
    context.addJobTag(tag)
    try jobs
    catch {
      // On an interrupt Spark only stops waiting for the job, so it has to be cancelled here.
      case interrupt: InterruptedException =>
        interrupted = true
        context.cancelJobsWithTag(tag)
        throw interrupt
    } finally {
      context.removeJobTag(tag)
      context.setJobDescription(previous)
    }
  }

  /** Runs one training job over `rows` rows, and times it for the speed that is reported. */
  def pass[A](rows: Long)(job: => A): A = {
    val started = System.nanoTime()
    val result = describing(status)(job)
    if (rowsThisEpoch == 0) epochStart = started
    rowsThisEpoch += rows
    passNanos += System.nanoTime() - started
    result
  }

  /** Builds the record of the epoch that has just ended, and restarts the timers. */
  def measure(number: Int, loss: Double, validation: Option[LossAndMetric]): Epoch = {
    val seconds = if (rowsThisEpoch == 0) 0.0 else (System.nanoTime() - epochStart) / 1e9
    val speed = 1e9 * rowsThisEpoch.toDouble / passNanos.max(1L).toDouble
    rowsThisEpoch = 0L
    passNanos = 0L
    Epoch(number, loss, validation, speed, seconds)
  }

  def advanced(epochs: Double): Unit = observer.advanced(epochs)

  /** Reports the last epoch of `history`. The time left is estimated from the latest ten epochs. */
  def ended(history: History): Unit = {
    def format(pattern: String, values: Any*): String = pattern.formatLocal(Locale.ROOT, values: _*)
    val epoch = history.epochs.last
    val recent = history.epochs.takeRight(10).map(_.seconds)
    val left = (solver.maxIter - epoch.number).max(0) * recent.sum / recent.length
    val trained = format("%s %d of %d, loss %.6g", unit, epoch.number, solver.maxIter, epoch.loss)
    val validated = epoch.validation.map { scores =>
      format("validation loss %.6g, %s %.4g", scores.loss, metric, scores.metric)
    }
    val seconds = math.round(left)
    val speed =
      format("%,.0f rows/s, %d:%02d left", epoch.rowsPerSecond, seconds / 60, seconds % 60)
    status = (trained +: validated.toSeq :+ speed).mkString(", ")
    info(status)
    observer.ended(epoch, left)
  }

  def info(message: String): Unit = ProgressReporter.log.info(s"$uid: $message")
  def warn(message: String): Unit = ProgressReporter.log.warn(s"$uid: $message")
}

private object ProgressReporter {
  private val DescriptionKey: String = "spark.job.description"
  private val log: Logger = LoggerFactory.getLogger("firesteel.train")
}

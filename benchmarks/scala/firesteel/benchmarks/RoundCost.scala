package firesteel.benchmarks

import scala.collection.mutable

import org.apache.spark.scheduler.{SparkListener, SparkListenerJobStart, SparkListenerTaskEnd}
import org.apache.spark.sql.DataFrame

import firesteel.ml.NetworkClassifier
import firesteel.nn.{Linear, ReLU, Sequential}

/**
 * What a round of Adam costs apart from its work: each epoch here is two steps of one row a worker.
 * It sets params by name, so that it links with a release too.
 */
private[benchmarks] object RoundCost {

  /** `widths` are those of the hidden layers, as in `300-100`. */
  def apply(data: DataFrame, widths: String, workers: Int, rounds: Int): Seq[(String, Any)] = {
    val hidden = widths.split('-').toSeq.flatMap(width => Seq(Linear(width.toInt), ReLU()))
    val params = Map[String, Any](
      "network" -> Sequential(hidden :+ Linear(10): _*),
      "numWorkers" -> workers,
      "batchSize" -> 1,
      "stepsPerRound" -> 2,
      "maxIter" -> (rounds + 2))
    val estimator = new NetworkClassifier()
    for ((name, value) <- params) estimator.set(estimator.getParam(name), value)
    val watch = new Watch(rounds + 2)
    val context = data.sparkSession.sparkContext
    context.addSparkListener(watch)
    estimator.fit(data.limit(2 * workers))
    Thread.sleep(500) // Spark delivers its events a little later.
    context.removeSparkListener(watch)
    watch.figures
  }

  /** It sees every round but the first. */
  private final class Watch(epochs: Int) extends SparkListener {
    private val starts = mutable.ArrayBuffer.empty[Long]
    private val stages = mutable.Set.empty[Int]
    private var toDriver = 0L
    private var shuffled = 0L

    override def onJobStart(job: SparkListenerJobStart): Unit = synchronized {
      if (job.properties.getProperty("spark.job.description", "").contains(s" of $epochs,")) {
        starts += job.time
        stages ++= job.stageIds
      }
    }

    override def onTaskEnd(task: SparkListenerTaskEnd): Unit = synchronized {
      if (stages(task.stageId) && task.taskMetrics != null) {
        toDriver += task.taskMetrics.resultSize
        shuffled += task.taskMetrics.shuffleWriteMetrics.bytesWritten
      }
    }

    def figures: Seq[(String, Any)] = synchronized {
      Seq(
        "seconds" -> Contender.median(starts.zip(starts.tail).map(pair =>
          (pair._2 - pair._1) / 1e3).toSeq),
        "toDriver" -> toDriver / starts.length,
        "shuffled" -> shuffled / starts.length)
    }
  }
}

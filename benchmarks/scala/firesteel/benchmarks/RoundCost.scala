package firesteel.benchmarks

import scala.collection.mutable

import org.apache.spark.scheduler.{SparkListener, SparkListenerJobStart, SparkListenerTaskEnd}
import org.apache.spark.sql.DataFrame

import firesteel.ml.NetworkClassifier
import firesteel.nn.{Linear, ReLU, Sequential}

/**
 * Measures the overhead of one round of distributed Adam. Each worker takes only two steps of one
 * row in a round, so nearly all the time goes to scheduling and to moving weights.
 */
private[benchmarks] object RoundCost {

  /** `widths` are those of the hidden layers, as in `300-100`. */
  def apply(data: DataFrame, widths: String, workers: Int, rounds: Int): Seq[(String, Any)] = {
    val hidden = widths.split('-').toSeq.flatMap(width => Seq(Linear(width.toInt), ReLU()))
    val estimator = new NetworkClassifier()
      .setNetwork(Sequential(hidden :+ Linear(10): _*))
      .setNumWorkers(workers)
      .setBatchSize(1)
      .setStepsPerRound(2)
      .setMaxIter(rounds + 2)
    val ends = mutable.ArrayBuffer.empty[Long]
    estimator.addListener(_ => ends += System.nanoTime())
    val listener = new RoundListener(rounds + 2)
    val context = data.sparkSession.sparkContext
    context.addSparkListener(listener)
    estimator.fit(data.limit(2 * workers))
    Thread.sleep(500) // Spark delivers its events a little later.
    context.removeSparkListener(listener)
    val seconds = ends.zip(ends.tail).map { case (last, next) => (next - last) / 1e9 }
    ("seconds" -> Contender.median(seconds.toSeq)) +: listener.traffic
  }

  /** Records the traffic of every round but the first. */
  private final class RoundListener(epochs: Int) extends SparkListener {
    private val stages = mutable.Set.empty[Int]
    private var toDriver = 0L
    private var shuffled = 0L

    override def onJobStart(job: SparkListenerJobStart): Unit = synchronized {
      // A round is an epoch here, and the description of its job has "epoch 2 of 7," in it.
      if (job.properties.getProperty("spark.job.description", "").contains(s" of $epochs,")) {
        stages ++= job.stageIds
      }
    }

    override def onTaskEnd(task: SparkListenerTaskEnd): Unit = synchronized {
      if (stages(task.stageId) && task.taskMetrics != null) {
        toDriver += task.taskMetrics.resultSize
        shuffled += task.taskMetrics.shuffleWriteMetrics.bytesWritten
      }
    }

    def traffic: Seq[(String, Any)] = synchronized {
      Seq("toDriver" -> toDriver / (epochs - 1), "shuffled" -> shuffled / (epochs - 1))
    }
  }
}

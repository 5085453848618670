package firesteel.benchmarks

import java.util.concurrent.atomic.AtomicLong
import java.util.concurrent.{Executors, TimeUnit}

import scala.collection.mutable

import org.apache.spark.sql.DataFrame

import firesteel.{Firesteel, models}
import firesteel.examples.FashionMnist
import firesteel.ml.NetworkClassifier
import firesteel.nn.{Linear, ReLU, Sequential}

/**
 * Trains with Adam on Fashion-MNIST, as a [[Contender]]. The arguments are the data's folder and a
 * master. A request names a network (`mlp`, `lenet` or `lenetBFloat16`) and rows (`shuffled`,
 * `sorted` or `tenfold`).
 */
object TrainingWorker {
  def main(args: Array[String]): Unit = {
    val spark = LocalCluster.session(args(1))
    val test = FashionMnist.load(spark, args(0), "t10k", 2).cache()
    val cached = mutable.Map.empty[String, DataFrame]
    def rows(kind: String): DataFrame = cached.getOrElseUpdate(
      kind, {
        val once = FashionMnist.load(spark, args(0), "train", 2)
        val frame = kind match {
          case "sorted" => once.repartitionByRange(2, once("label")).sortWithinPartitions("label")
          case "tenfold" => Seq.fill(10)(once).reduce(_.union(_))
          case _ => once
        }
        frame.cache().count()
        frame
      })

    Contender.serve {
      case List("fit", network, kind, epochs, workers, seed) =>
        val data = rows(kind)
        val classifier = estimator(network)
          .setNumWorkers(workers.toInt)
          .setMaxIter(epochs.toInt)
          .setSeed(seed.toLong)
        val peak = new AtomicLong
        val (model, seconds) = watchingBytes(peak)(Contender.timed(classifier.fit(data)))
        Seq(
          "seconds" -> seconds,
          "accuracy" -> model.evaluate(test).accuracy,
          "workers" -> model.summary.numWorkers,
          "steps" -> model.summary.stepsPerRound,
          "nativeBytes" -> peak.get)
      case List("round", widths, workers, rounds) =>
        RoundCost(test, widths, workers.toInt, rounds.toInt)
    }
    spark.stop()
  }

  private def estimator(network: String): NetworkClassifier =
    if (network == "mlp") {
      val layers = Sequential(Linear(300), ReLU(), Linear(100), ReLU(), Linear(10))
      new NetworkClassifier().setNetwork(layers)
    } else {
      new NetworkClassifier()
        .setNetwork(models.lenet(batchNorm = true))
        .setInputShape(Array(1, 28, 28))
        .setPrecision(if (network == "lenetBFloat16") "bfloat16" else "float")
    }

  /** Runs `work`, and leaves the most native memory that was seen meanwhile in `peak`. */
  private def watchingBytes[A](peak: AtomicLong)(work: => A): A = {
    val sampler = Executors.newSingleThreadScheduledExecutor()
    sampler.scheduleAtFixedRate(
      () => peak.accumulateAndGet(Firesteel.liveBytes, _.max(_)),
      0,
      20,
      TimeUnit.MILLISECONDS)
    try work
    finally sampler.shutdown()
  }
}

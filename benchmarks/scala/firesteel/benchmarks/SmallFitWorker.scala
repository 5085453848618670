package firesteel.benchmarks

import firesteel.examples.FashionMnist
import firesteel.ml.NetworkClassifier
import firesteel.models

/**
 * Trains a convolutional network on 4,000 rows, as a [[Contender]]. The arguments are
 * Fashion-MNIST's folder and a master. It sets params by name, so that it links with a release too.
 */
object SmallFitWorker {
  def main(args: Array[String]): Unit = {
    val spark = LocalCluster.session(args(1))
    val rows = FashionMnist.load(spark, args(0), "t10k", 2).limit(4000).repartition(2).cache()
    rows.count()

    Contender.serve {
      case List("round", widths, workers, rounds) =>
        RoundCost(rows, widths, workers.toInt, rounds.toInt)
      case List("fit", network, atOnce, workers, threads) =>
        val isLenet = network == "lenet"
        val params = Map[String, Any](
          "network" -> (if (isLenet) models.lenet(batchNorm = true) else models.resnet18(10)),
          "inputShape" -> Array(1, 28, 28),
          "maxIter" -> (if (isLenet) 5 else 1),
          "numWorkers" -> workers.toInt,
          "numThreads" -> threads.toInt)
        val estimator = new NetworkClassifier()
        for ((name, value) <- params) estimator.set(estimator.getParam(name), value)
        val fits = Seq.fill(atOnce.toInt)(new Thread(() => estimator.fit(rows)))
        fits.foreach(_.setUncaughtExceptionHandler { (_, failure) =>
          failure.printStackTrace()
          sys.exit(1)
        })
        val started = System.nanoTime()
        fits.foreach(_.start())
        fits.foreach(_.join())
        Seq("seconds" -> (System.nanoTime() - started) / 1e9)
    }
    spark.stop()
  }
}

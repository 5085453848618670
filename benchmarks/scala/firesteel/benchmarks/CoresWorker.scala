package firesteel.benchmarks

import java.util.concurrent.{CompletableFuture, Executors}

import firesteel.examples.FashionMnist
import firesteel.ml.NetworkClassifier
import firesteel.models

/**
 * Trains a convolutional network on 4,000 rows with a given number of workers and threads, as a
 * [[Contender]]. The arguments are Fashion-MNIST's folder and a Spark master.
 */
object CoresWorker {
  def main(args: Array[String]): Unit = {
    val spark = LocalCluster.session(args(1))
    val rows = FashionMnist.load(spark, args(0), "t10k", 2).limit(4000).repartition(2).cache()
    rows.count()
    val callers = Executors.newCachedThreadPool()

    Contender.serve { case List("fit", network, concurrentFits, workers, threads) =>
      val isLenet = network == "lenet"
      val estimator = new NetworkClassifier()
        .setNetwork(if (isLenet) models.lenet(batchNorm = true) else models.resnet18(10))
        .setInputShape(Array(1, 28, 28))
        .setMaxIter(if (isLenet) 5 else 1)
        .setNumWorkers(workers.toInt)
        .setNumThreads(threads.toInt)
      def startFit(): CompletableFuture[Void] =
        CompletableFuture.runAsync(() => estimator.fit(rows), callers)
      val (_, seconds) = Contender.timed {
        Seq.fill(concurrentFits.toInt)(startFit()).foreach(_.join())
      }
      Seq("seconds" -> seconds)
    }
    callers.shutdown()
    spark.stop()
  }
}

package firesteel.examples

import org.apache.spark.sql.SparkSession

import firesteel.ml.{DeepBeliefNetwork, MultilayerPerceptronClassifier}

/**
 * Learns from 500 labelled pictures, with and without a belief network that has seen all the
 * others. Its argument is the folder of Fashion-MNIST.
 */
object Pretraining {
  def main(args: Array[String]): Unit = {
    require(args.length == 1, "Give the folder that holds Fashion-MNIST.")
    val spark = SparkSession.builder().appName("Firesteel pre-training").getOrCreate()
    try {
      val (train, test) = FashionMnist.splits(spark, args(0))
      val labelled = train.limit(500).cache()
      val beliefs = new DeepBeliefNetwork().setHiddenSizes(Array(256, 256)).fit(train)
      val starts = Seq(
        "From random weights" -> new MultilayerPerceptronClassifier().setLayers(Array(
          FashionMnist.Pixels,
          256,
          256,
          10)),
        "From the belief network" -> beliefs.toClassifier(10))
      for ((title, classifier) <- starts) {
        val model = classifier.setSolver("adam").setBatchSize(32).setMaxIter(100).fit(labelled)
        println(f"$title: ${100 * model.evaluate(test).accuracy}%.1f%% right")
      }
    } finally spark.stop()
  }
}

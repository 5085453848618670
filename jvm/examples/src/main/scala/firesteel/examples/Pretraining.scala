package firesteel.examples

import org.apache.spark.sql.SparkSession

import firesteel.ml.{DeepBeliefNetwork, MultilayerPerceptronClassifier}

/**
 * Shows unsupervised pre-training. It trains a classifier on only 500 labelled Fashion-MNIST
 * images, once from random weights and once from a deep belief network that has seen all images
 * without their labels. The argument is the folder of the data.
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

package firesteel.examples

import org.apache.spark.sql.SparkSession

import firesteel.ml.NetworkRegressor
import firesteel.nn.{Linear, ReLU, Sequential, Sigmoid}

/**
 * Trains an autoencoder that compresses each Fashion-MNIST image to 16 numbers. The argument is the
 * folder of the data.
 */
object Autoencoder {
  def main(args: Array[String]): Unit = {
    require(args.length == 1, "Give the folder that holds Fashion-MNIST.")
    val spark = SparkSession.builder().appName("Firesteel autoencoder").getOrCreate()
    try {
      val (train, test) = FashionMnist.splits(spark, args(0))
      val network = Sequential(
        Sequential(Linear(128), ReLU(), Linear(16)).named("encoder"),
        Sequential(Linear(128), ReLU(), Linear(FashionMnist.Pixels), Sigmoid()).named("decoder"))
      // A regressor whose label is its features column is an autoencoder.
      val model = new NetworkRegressor()
        .setNetwork(network)
        .setLabelCol("features")
        .setMaxIter(5)
        .fit(train)
      val explained = model.evaluate(test).r2
      println(f"The code explains ${100 * explained}%.1f%% of the test pictures' variance.")

      // With an empty predictionCol, the decoder does not run at all.
      model
        .setOutputLayer("encoder")
        .setOutputCol("code")
        .setPredictionCol("")
        .transform(test)
        .select("label", "code")
        .show(5, truncate = 80)
    } finally spark.stop()
  }
}

package firesteel.examples

import org.apache.spark.sql.SparkSession
import org.apache.spark.sql.functions.rand

import firesteel.ml.NetworkClassifier
import firesteel.models

/**
 * Trains a convolutional network on Fashion-MNIST, with early stopping. The argument is the folder
 * of the data.
 */
object LeNet {
  def classifier(): NetworkClassifier =
    new NetworkClassifier()
      .setNetwork(models.lenet(classes = 10, batchNorm = true))
      .setInputShape(Array(1, 28, 28))

  def main(args: Array[String]): Unit = {
    require(args.length == 1, "Give the folder that holds Fashion-MNIST.")
    val spark = SparkSession.builder().appName("Firesteel LeNet").getOrCreate()
    try {
      val (train, test) = FashionMnist.splits(spark, args(0))
      val model = classifier()
        .setMaxIter(5)
        .setValidationIndicatorCol("heldOut")
        .setPatience(2)
        .fit(train.withColumn("heldOut", rand(seed = 1) < 0.05))
      model.summary.history.show()
      println(f"Test accuracy: ${100 * model.evaluate(test).accuracy}%.1f%%")
    } finally spark.stop()
  }
}

package firesteel.examples

import org.apache.spark.ml.feature.StringIndexer
import org.apache.spark.sql.SparkSession
import org.apache.spark.sql.functions.{col, element_at, hash, split}

import firesteel.ml.NetworkClassifier
import firesteel.models

/**
 * Fine-tunes the last stage of ResNet-18 on a folder of images. The arguments are that folder, with
 * a subfolder for each class; the ImageNet weights, as safetensors; and optionally the size in
 * pixels that images are scaled to, which defaults to 224.
 */
object FineTuning {
  def main(args: Array[String]): Unit = {
    require(
      args.length == 2 || args.length == 3,
      "Give the folder of images, ResNet-18's weights, and optionally an image size.")
    val side = args.lift(2).fold(224)(_.toInt)
    val spark = SparkSession.builder().appName("Firesteel fine-tuning").getOrCreate()
    try {
      // An image's class is the name of its folder. About a fifth of the images are for validation.
      val files = spark.read
        .format("binaryFile")
        .option("recursiveFileLookup", "true")
        .load(args(0))
        .withColumn("class", element_at(split(col("path"), "/"), -2))
        .withColumn("heldOut", hash(col("path")) % 5 === 0)
      val indexer = new StringIndexer().setInputCol("class").setOutputCol("label").fit(files)

      // The file's last layer has 1,000 classes, so this network's last layer is initialised at
      // random. The channels' means and deviations are ImageNet's, on which the weights were
      // trained.
      val model = new NetworkClassifier()
        .setNetwork(models.resnet18(indexer.labelsArray.head.length))
        .setInitialWeightsPath(args(1))
        .setFrozen(Array("conv1", "bn1", "layer1", "layer2", "layer3"))
        .setFeaturesCol("content")
        .setInputShape(Array(3, side, side))
        .setResize("crop")
        .setChannelMean(Array(0.485, 0.456, 0.406))
        .setChannelStd(Array(0.229, 0.224, 0.225))
        .setHandleInvalid("skip")
        .setValidationIndicatorCol("heldOut")
        .setBatchSize(32)
        .setMaxIter(3)
        .fit(indexer.transform(files))
      model.summary.history.show()
      println(s"The model has the weights of epoch ${model.summary.bestEpoch}.")
    } finally spark.stop()
  }
}

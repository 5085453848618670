import org.apache.spark.ml.linalg.Vectors
import org.apache.spark.sql.SparkSession

import firesteel.ml.MultilayerPerceptronClassifier

/** A user's program, which `scripts/checks/check_install.py` builds against the published jar. */
object Main {
  def main(args: Array[String]): Unit = {
    val spark = SparkSession.builder().master("local[2]").config("spark.ui.enabled", "false")
      .config("spark.log.level", "error").getOrCreate()
    val xor = for (a <- 0 to 1; b <- 0 to 1) yield (Vectors.dense(a.toDouble, b.toDouble), a ^ b)
    val data = spark.createDataFrame(xor).toDF("features", "label")
    val model = new MultilayerPerceptronClassifier().setLayers(Array(2, 5, 2)).fit(data)
    println(s"Accuracy: ${model.summary.accuracy}")
    spark.stop()
  }
}

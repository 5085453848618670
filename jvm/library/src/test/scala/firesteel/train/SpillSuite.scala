package firesteel.train

import org.apache.spark.ml.linalg.Vectors
import org.apache.spark.sql.SparkSession
import org.apache.spark.sql.functions.{col, udf}

import firesteel.{Jvm, Suite}
import firesteel.ml.NetworkClassifier
import firesteel.nn.Linear

class SpillSuite extends Suite {
  test("rows that do not fit on the heap spill to disk, and the model still learns") {
    val (status, output) = Jvm.run(
      Jvm.otherJars :+ Jvm.jar :+ Jvm.testJar,
      Map.empty,
      "-Xmx512m",
      "firesteel.train.SpillJob")
    assert(status == 0 && output.contains("spilled and learned"), output.takeRight(4000))
  }
}

/** 600 MB of label-sorted rows, in a heap of 512 MB. */
object SpillJob {
  def main(args: Array[String]): Unit = {
    val spark = SparkSession.builder()
      .master("local[2]")
      .config("spark.ui.enabled", "false")
      .getOrCreate()
    try {
      val features = udf { (label: Long) =>
        Vectors.dense(Array.tabulate(5000)(i => if (i % 3 == label) 0.1 else 0.0))
      }
      val data = spark
        .range(30000)
        .selectExpr("id div 10000 as label")
        .withColumn("features", features(col("label")))
      var spilled = 0L
      val model = new NetworkClassifier()
        .setNetwork(Linear(3))
        .setNumWorkers(2)
        .setMaxIter(1)
        .addListener(_ => spilled = spark.sparkContext.getRDDStorageInfo.map(_.diskSize).sum)
        .fit(data)
      assert(spilled > 300e6 && model.evaluate(data.sample(0.01, 1)).accuracy == 1)
      println("spilled and learned")
    } finally spark.stop()
  }
}

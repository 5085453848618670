package firesteel.examples

import org.apache.spark.ml.Pipeline
import org.apache.spark.ml.evaluation.RegressionEvaluator
import org.apache.spark.ml.feature.{OneHotEncoder, StandardScaler, StringIndexer, VectorAssembler}
import org.apache.spark.ml.regression.LinearRegression
import org.apache.spark.sql.{DataFrame, SparkSession}

import firesteel.ml.MultilayerPerceptronRegressor

/**
 * Compares a perceptron regressor with Spark's linear regression, each in a pipeline, on a
 * synthetic table of delivery times.
 */
object TabularRegression {
  def main(args: Array[String]): Unit = {
    val spark = SparkSession.builder().appName("Firesteel regression").getOrCreate()
    try {
      val train = deliveries(spark, 100000, seed = 10)
      val test = deliveries(spark, 10000, seed = 2000)
      val preparation = Seq(
        new StringIndexer().setInputCol("vehicle").setOutputCol("vehicleIndex"),
        new OneHotEncoder().setInputCol("vehicleIndex").setOutputCol("vehicleKind"),
        new VectorAssembler()
          .setInputCols(Array("kilometres", "hour", "vehicleKind"))
          .setOutputCol("raw"),
        new StandardScaler().setInputCol("raw").setOutputCol("features").setWithMean(true))
      // The four inputs are the distance, the hour, and two one-hot values for the three vehicles.
      val network = new MultilayerPerceptronRegressor()
        .setLayers(Array(4, 64, 64, 1))
        .setActivation("relu")
        .setSolver("adam")
        .setStepSize(0.01)
        .setSchedule("cosine")
        .setMaxIter(10)

      val regressors = Seq("Linear regression" -> new LinearRegression, "Network" -> network)
      for ((title, regressor) <- regressors) {
        val model = new Pipeline().setStages((preparation :+ regressor).toArray).fit(train)
        val error = new RegressionEvaluator().evaluate(model.transform(test))
        println(f"$title: off by $error%.2f minutes (RMSE)")
      }
    } finally spark.stop()
  }

  /**
   * Generates deliveries whose label is their time in minutes. Only vans slow down in the rush
   * hour, which a linear model cannot learn. The noise has a standard deviation of two minutes.
   */
  private def deliveries(spark: SparkSession, rows: Long, seed: Int): DataFrame =
    spark
      .range(rows)
      .selectExpr(
        s"15 * rand($seed) as kilometres",
        s"24 * rand(${seed + 300}) as hour",
        "array('cycle', 'scooter', 'van')[int(id % 3)] as vehicle")
      .selectExpr(
        "*",
        s"""5 + 2 * randn(${seed + 600}) + kilometres * case vehicle when 'cycle' then 3.5
         |when 'scooter' then 2 else 1.5 + 4 * exp(-pow(hour - 17, 2) / 6) end as label"""
          .stripMargin)
}

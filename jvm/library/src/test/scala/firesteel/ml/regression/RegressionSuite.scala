package firesteel.ml.regression

import org.apache.spark.ml.evaluation.RegressionEvaluator
import org.apache.spark.ml.functions.{array_to_vector, vector_to_array}
import org.apache.spark.ml.linalg.Vectors
import org.apache.spark.ml.tuning.{CrossValidator, ParamGridBuilder}
import org.apache.spark.ml.{Pipeline, PipelineModel}
import org.apache.spark.sql.functions._

import firesteel.SparkSuite
import firesteel.ml.{
  MultilayerPerceptronRegressionModel,
  MultilayerPerceptronRegressor,
  NetworkRegressor
}
import firesteel.nn._

class RegressionSuite extends SparkSuite {
  private def x(index: Int) = vector_to_array(col("features"))(index)
  private lazy val data = blobs(120, 80)
    .withColumn("weight", col("label") + 1)
    .withColumn("label", sin(x(0)) + x(1) / 2)

  private def perceptron() =
    new MultilayerPerceptronRegressor()
      .setLayers(Array(6, 12, 1))
      .setActivation("tanh")
      .setMaxIter(30)

  test("a number is learned, and the summary has the metrics of Spark's evaluator") {
    val model = perceptron().setWeightCol("weight").fit(data)
    val evaluator = new RegressionEvaluator().setWeightCol("weight")
    val summary = model.summary
    assert(summary.r2 > 0.95 && summary.numInstances == 200 && summary.totalIterations == 30)
    assertClose(
      Array(summary.meanSquaredError, summary.rootMeanSquaredError, summary.meanAbsoluteError),
      Array("mse", "rmse", "mae").map(evaluator.setMetricName(_).evaluate(summary.predictions)),
      1e-10)
    // Spark's weighted r2 is not that of repeated rows, as this one is.
    val repeated = data.withColumn("copy", explode(sequence(lit(1), col("weight").cast("int"))))
    val plain = new RegressionEvaluator().setMetricName("r2").evaluate(model.transform(repeated))
    assertClose(Array(summary.r2), Array(plain), 1e-10)
    assertClose(Array(summary.objectiveHistory.last), Array(summary.meanSquaredError), 1e-6)
    val firstRow = Vectors.dense(column(data, "features").take(6))
    assert(model.predict(firstRow) == column(summary.predictions, "prediction").head)
  }

  test("each loss is minimised at its own statistic: the mean, the median or Huber's estimate") {
    val skewed = spark
      .createDataFrame(Seq(0.0, 0.0, 0.0, 10.0).map(Vectors.zeros(1) -> _))
      .toDF("features", "label")
    for ((loss, centre) <- Seq("squaredError" -> 2.5, "absoluteError" -> 0.0, "huber" -> 2.0 / 3)) {
      val model = new NetworkRegressor()
        .setNetwork(Linear(1))
        .setLoss(loss)
        .setHuberDelta(2)
        .setSolver("sgd")
        .setStepSize(0.5)
        .setSchedule("cosine")
        .setMaxIter(25)
        .fit(skewed)
      assert((model.predict(Vectors.zeros(1)) - centre).abs < 0.05, loss)
    }
  }

  test("a vector or an array is learned, and saved as a model of vectors") {
    val pairs = data.withColumn("label", array(x(0) - x(2), lit(3) * x(1)))
    def fit(frame: org.apache.spark.sql.DataFrame) =
      perceptron().setLayers(Array(6, 2)).setPrecision("double").fit(frame)
    val model = MultilayerPerceptronRegressionModel.load(saved(fit(pairs)))
    assert(model.weights == fit(pairs.withColumn("label", array_to_vector(col("label")))).weights)
    assertClose(
      model.predictVector(Vectors.dense(1, 2, 4, 0, 0, 0)).toArray,
      Array(-3.0, 6.0),
      1e-4)
    assert(column(model.transform(pairs), "prediction").length == 400)
    assert(model.evaluate(pairs).r2 > 0.9999)
    assertRefused("2 outputs", "predictVector")(model.predict(Vectors.zeros(6)))
    assertRefused("label has 2 values", "1 outputs")(perceptron().fit(pairs))
    assertRefused("one number", "2 outputs")(fit(data))
    assertRefused("NaN or Infinity")(fit(data.withColumn("label", array(lit(1), lit(Double.NaN)))))
  }

  test("an autoencoder's label is its input, in any shape, and it emits its code") {
    val network = Sequential(
      Sequential(Conv2d(2, 1), Tanh()).named("encode"),
      Identity().named("code"),
      Conv2d(3, 1))
    def estimator() =
      new NetworkRegressor()
        .setNetwork(network)
        .setInputShape(Array(3, 2, 1))
        .setStepSize(0.05)
        .setBatchSize(8)
        .setMaxIter(3)
        .setOutputLayer("code")
    val model = estimator().setLabelCol("features").fit(data)
    assert(bits(model) == bits(estimator().fit(data.withColumn("label", col("features")))))
    assert(model.summary.r2 > 0.6)

    val scored = PipelineModel
      .load(saved(new Pipeline().setStages(Array(model)).fit(data)))
      .transform(data)
    def forward(module: Module, weights: Seq[Double]) =
      using(Network(module, Shape(3, 2, 1))) { bare =>
        bare.setWeights(weights.toArray)
        bare.forward(DenseTensor(200, Shape(3, 2, 1), column(data, "features"))).toDense.values
      }
    assert(column(scored, "prediction") === forward(network, bits(model)))
    assert(column(scored, "activations") === forward(network.modules.head, bits(model).take(8)))
    // This layer's activation is otherwise fused into it.
    val inner = model
      .setOutputLayer("encode.0")
      .setOutputCol("inner")
      .setPredictionCol("")
      .transform(data)
    assert(column(inner, "inner") === forward(Conv2d(2, 1), bits(model).take(8)))
    assert(inner.schema == model.transformSchema(data.schema))
    assertRefused("label is the features")(
      estimator().setNetwork(Conv2d(2, 1)).setOutputLayer("").setLabelCol("features").fit(data))
  }

  test("a parallel CrossValidator picks the better regParam") {
    val estimator = MultilayerPerceptronRegressor.load(saved(perceptron().setMaxIter(5)))
    val grid = new ParamGridBuilder().addGrid(estimator.regParam, Seq(100.0, 0.0)).build()
    val best = new CrossValidator()
      .setEstimator(estimator)
      .setEstimatorParamMaps(grid)
      .setNumFolds(2)
      .setEvaluator(new RegressionEvaluator)
      .setParallelism(2)
      .fit(data)
      .bestModel
    assert(best.asInstanceOf[MultilayerPerceptronRegressionModel].getRegParam == 0)
  }

  test("nested, dotted and differently cased columns give the same model") {
    val odd = data.select(
      struct(col("features").as("x")).as("Outer"),
      col("label").as("a.b"),
      col("weight").as("w`t"))
    val model = perceptron()
      .setMaxIter(2)
      .setFeaturesCol("outer.X")
      .setLabelCol("a.b")
      .setWeightCol("w`t")
      .fit(odd)
    val expected = perceptron().setMaxIter(2).setWeightCol("weight").fit(data)
    assert(model.weights == expected.weights && model.summary.r2 == expected.summary.r2)
    assertRefused("labelCol 'lable' does not exist", "'features', 'label'")(
      perceptron().setLabelCol("lable").fit(data))
  }
}

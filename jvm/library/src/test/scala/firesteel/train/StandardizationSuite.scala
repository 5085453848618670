package firesteel.train

import scala.util.Random

import org.apache.spark.ml.evaluation.RegressionEvaluator
import org.apache.spark.ml.linalg.Vectors
import org.apache.spark.sql.DataFrame
import org.apache.spark.sql.functions._

import firesteel.SparkSuite
import firesteel.ml.{
  MultilayerPerceptronRegressor,
  NetworkClassifier,
  NetworkRegressionModel,
  NetworkRegressor
}
import firesteel.nn._

/** Training on labels and features that are far from a mean of 0 and a deviation of 1. */
class StandardizationSuite extends SparkSuite {
  private lazy val base = {
    val random = new Random(3)
    val rows = Seq.tabulate(4000)(id => (id, random.nextGaussian(), random.nextGaussian()))
    spark.createDataFrame(spark.sparkContext.parallelize(rows, 2)).toDF("id", "a", "b")
      .withColumn("held", col("id") % 5 === 0)
  }

  private def rows(label: String, features: String = "array(a, b)") =
    base.selectExpr("*", s"$features as features", s"$label as label")

  private val price = "400000 + 50000 * a - 20000 * b"
  private val rawFeatures = "array(2000 + 600 * a, 1990 + 10 * b)"
  private val hidden = Sequential(Linear(32), ReLU(), Linear(1))

  private def regressor(network: Module = hidden) = new NetworkRegressor().setNetwork(network)
  private def quick(network: Module = hidden) = regressor(network).setStepSize(0.02).setMaxIter(3)
  private def perceptron = new MultilayerPerceptronRegressor().setLayers(Array(2, 4, 1))

  private def metric(name: String, scored: DataFrame) =
    new RegressionEvaluator().setMetricName(name).evaluate(scored)

  private def assertLearned(scored: DataFrame, least: Double = 0.98) = {
    val r2 = metric("r2", scored)
    info(s"r2 $r2")
    assert(r2 > least)
  }

  for (label <-
      Seq(price, "1e-6 * (a - b)", "-3e9 + 1e5 * a", "4 + a / 2", "1.8 + 0.3 * a", "1 + 0.3 * a")) {
    test(s"the defaults learn the label $label") {
      val data = rows(label)
      assertLearned(regressor().fit(data).transform(data))
      assertLearned(perceptron.setMaxIter(30).fit(data).transform(data))
    }
  }

  test("without standardization, a network's outputs stay far below such labels") {
    val data = rows(price)
    val scored = quick().setStandardization(false).fit(data).transform(data)
    val predictions = column(scored, "prediction")
    assert(predictions.length == 4000 && predictions.forall(_ < 40000))
  }

  test("large features are learned from, also where the label follows one of them") {
    val houses = rows(price, rawFeatures)
    assertLearned(regressor().fit(houses).transform(houses))
    assertLearned(perceptron.setMaxIter(30).fit(houses).transform(houses))
    val resold = rows(price, s"array(1.1 * ($price), b)")
    assertLearned(regressor().fit(resold).transform(resold))
    val classes = rows("double(a > b)", rawFeatures)
    val classifier = new NetworkClassifier().setNetwork(Sequential(Linear(32), Tanh(), Linear(2)))
    assert(classifier.fit(classes).summary.accuracy > 0.97)
  }

  test("sparse rows, with validation rows, give the model of dense ones") {
    val vector = udf((a: Double, isSparse: Boolean) => {
      val dense = Vectors.dense(Array.tabulate(9)(at => if (at == 4 && a > 0) 900 * a else 0))
      if (isSparse) dense.toSparse else dense
    })
    val models = Seq(true, false).map { isSparse =>
      val data =
        rows("if(a > 0, 7e4 * a, 0)").withColumn("features", vector(col("a"), lit(isSparse)))
      quick().setValidationIndicatorCol("held").fit(data)
    }
    assert(bits(models.head) == bits(models.last) && models.head.summary.r2 > 0.98)
  }

  test("each value of a vector label is learned, whatever its unit, and the metric is the RMSE") {
    val data = rows(s"array($price, 0.03 + b / 100, 7)")
    val model = quick(Sequential(Linear(16), ReLU(), Linear(3))).setValidationIndicatorCol("held")
      .fit(data)
    val scored = model.transform(data)
    for (at <- 0 to 1) {
      val prediction = org.apache.spark.ml.functions.vector_to_array(col("prediction"))(at)
      assertLearned(scored.select(prediction.as("prediction"), col("label")(at).as("label")))
    }
    assertClose(
      Array(column(model.summary.history, "validationMetric")(model.summary.bestEpoch - 1)),
      Array(model.evaluate(data.filter("held")).rootMeanSquaredError),
      1e-3)
  }

  for (loss <- Seq("squaredError", "absoluteError", "huber")) {
    test(s"$loss is reported in the label's units") {
      val data = rows(s"$price + 9000 * sin(id)")
      val model = perceptron.setLoss(loss).setHuberDelta(3000).setMaxIter(8).setErrorCol("error")
        .setPrecision("double").setValidationIndicatorCol("held").fit(data)
      val scored = model.transform(data)
      def meanError(frame: DataFrame) = frame.agg(avg("error")).head().getDouble(0)
      val best = model.summary.history.collect()(model.summary.bestEpoch - 1)
      val expected = Seq(
        meanError(scored.filter("not held")),
        meanError(scored.filter("held")),
        metric("rmse", scored.filter("held")))
      for (at <- 0 to 2) assertClose(Array(best.getDouble(1 + at)), Array(expected(at)), 1e-9)
    }
  }

  test("an outlier does not set the scale of a loss that is robust to it") {
    val data = rows("if(id = 7, 999999999, 200 + 50 * a)")
    for (loss <- Seq("absoluteError", "huber")) {
      assertLearned(regressor().setLoss(loss).fit(data).transform(data.filter("id != 7")))
    }
  }

  test("an autoencoder learns large features") {
    val data = rows("0", rawFeatures)
    val network = Sequential(Linear(8), Tanh(), Linear(2))
    assert(quick(network).setLabelCol("features").fit(data).summary.r2 > 0.95)
  }

  test("saved weights take and give the original units, also as the start of another fit") {
    val data = rows(price, rawFeatures)
    val model = quick().fit(data)
    val predictions = column(model.transform(data), "prediction")
    val file = newPath()
    model.saveWeights(file)
    val unfitted = regressor().setInputShape(Array(2)).toModel(file)
    for (same <- Seq(unfitted, NetworkRegressionModel.load(saved(model)))) {
      assert(column(same.transform(data), "prediction") === predictions)
    }
    val continued = regressor().setInitialWeightsPath(file).setSolver("gd").setMaxIter(2).fit(data)
    val losses = continued.summary.objectiveHistory
    assertClose(losses.take(1), Array(model.summary.meanSquaredError), 1e-2)
    assert(losses.last < losses.head)

    val first = perceptron.setMaxIter(3).setPrecision("double").fit(data)
    val second = perceptron.setMaxIter(1).setPrecision("double").setInitialWeights(first.weights)
    assertClose(
      second.fit(data).summary.objectiveHistory.take(1),
      Array(first.summary.meanSquaredError),
      1e-9)
  }

  test("a new head learns large labels on a frozen body, which keeps its bits") {
    val body = quick(Sequential(Linear(32), ReLU(), Linear(2))).fit(rows("array(a, b)"))
    val data = rows(price)
    val tuned = quick().setInitialWeightsPath(saved(body)).setFrozen(Array("0")).fit(data)
    assertLearned(tuned.transform(data))
    assert(bits(tuned).take(96) == bits(body).take(96))
  }

  test("a resumed fit, and one on other partitions, reach the same bits") {
    val data = rows(price, rawFeatures)
    val folder = newPath()
    val whole = quick().fit(data)
    quick().setMaxIter(1).setCheckpointPath(folder).fit(data)
    assertRefused("other rows")(
      quick().setCheckpointPath(folder).fit(rows(s"2 * ($price)", rawFeatures)))
    val resumed = quick().setCheckpointPath(folder).fit(data.coalesce(1))
    assert(bits(resumed) == bits(whole))
    assertClose(resumed.summary.objectiveHistory, whole.summary.objectiveHistory, 1e-12)
  }

  test("a fit that began without standardization resumes without it") {
    val (data, folder) = (rows(price), newPath())
    quick().setStandardization(false).setMaxIter(1).setCheckpointPath(folder).fit(data)
    assertRefused("standardization")(
      quick().setStandardization(true).setCheckpointPath(folder).fit(data))
    val resumed = quick().setCheckpointPath(folder).fit(data)
    assert(bits(resumed) == bits(quick().setStandardization(false).fit(data)))
    assert(!resumed.getStandardization)
  }

  test("a sequence's channels are standardised, and a sum of tables learns large labels") {
    val series = rows(price, s"array_repeat($rawFeatures, 1 + id % 2)")
    assertLearned(
      quick(Sequential(GRU(8), LastStep(), Linear(1))).fit(series).transform(series),
      0.95)
    val shops = rows("4e5 + 1e4 * (id % 7)", "id % 7")
    val tables = Sum(Embedding(7, 1), Sequential(Embedding(7, 4), Linear(1)))
    assertLearned(quick(tables).fit(shops).transform(shops))
  }

  private def ending(last: Module*) = Sequential(Seq(Linear(32), ReLU()) ++ last: _*)
  private def featuresAt(mean: Any, deviation: Any) =
    s"array($mean + $deviation * a, $mean + $deviation * b)"

  private val sizes = Seq(
    "7.4" -> "0.3",
    "7.4" -> "0.05",
    "0.5" -> "0.02",
    "0" -> "0.01",
    "0" -> "1e-4",
    "1.7e9" -> "25000",
    "20240615" -> "300")
  for ((mean, deviation) <- sizes) {
    test(s"the defaults learn from features of $mean ± $deviation") {
      val data = rows("0.8 * a - 0.6 * b", featuresAt(mean, deviation))
      assertLearned(regressor().fit(data).transform(data))
    }
  }

  test("a feature is not drowned by one that varies far more") {
    val data = rows("0.8 * a - 0.6 * b", "array(7.5 * a, 0.26 * b)")
    assertLearned(regressor().fit(data).transform(data), 0.95)
  }

  test("a last GELU learns labels of a few units") {
    val data = rows("3.5 + a / 2")
    assertLearned(regressor(ending(Linear(1), GELU())).fit(data).transform(data), 0.95)
  }

  test("a classifier learns from a small feature beside an ordinary one") {
    val data = rows("double(a > b)", "array(1e-4 * a, b)")
    assert(new NetworkClassifier().setNetwork(ending(Linear(2))).fit(data).summary.accuracy > 0.97)
  }

  test("a feature that a float rounds away is refused, and is learned in double precision") {
    val data = rows("0.8 * a - 0.6 * b", "array(b, 1.7e9 + 100 * a)")
    assertRefused("index 1", "precision to double")(regressor().fit(data))
    assertLearned(regressor().setPrecision("double").fit(data).transform(data))
  }

  test("an outlier that hides a feature's other values is refused, unless the label shares it") {
    val wild = "if(id = 7, 999999999, 100 * a)"
    assertRefused("index 1", "1.000e+09", "clip")(regressor().fit(rows("a", s"array(b, $wild)")))
    assertRefused("index 0", "999")(regressor().fit(rows("a", "array(if(id = 7, 999, a), b)")))
    val longTailed = rows("b", "array(100 * exp(2.5 * a), b)")
    assertLearned(regressor().fit(longTailed).transform(longTailed), 0.95)
    val shared = rows(wild, s"array(b, $wild)")
    assertLearned(perceptron.setLayers(Array(2, 1)).fit(shared).transform(shared))
  }

  test("pixels, flags, sparse values and values near 1 train as they are") {
    val ordinary = Seq(
      "transform(sequence(0, 63), at -> abs(sin(id * at + a)) * at / 63)",
      "transform(sequence(0, 99), at -> if(id % 100 = at, (at + 1) / 500, 0))",
      "array(a, 3 * b, abs(sin(id)), double(id % 50 = 0), double(id % 50 > 0), 1, 0)")
    for (features <- ordinary) {
      def fit(on: Boolean) = quick().setMaxIter(1).setStandardization(on).fit(rows("a", features))
      assert(bits(fit(true)) == bits(fit(false)), features)
    }
  }

  test("a last ReLU, and a first residual block, learn large values") {
    val prices = rows(price)
    assertLearned(regressor(ending(Linear(1), ReLU())).fit(prices).transform(prices))
    val data = rows(price, "array(a, 1e5 * b)")
    def residual(last: Module*) =
      regressor(Sequential(Sum(Identity(), ending(last: _*)), Linear(1)))
    assertLearned(residual(Linear(2)).fit(data).transform(data), 0.95)
    assertRefused("a Sum passes them", "BatchNorm")(residual(Linear(2), Tanh()).fit(data))
  }

  test("a network whose outputs cannot reach the labels is refused") {
    def fit(label: String, last: Module*) = quick(ending(last: _*)).fit(rows(label))
    for (label <- Seq(price, "80 + 10 * a", "1 + sin(a) / 2")) {
      assertRefused("Sigmoid", "above 1.0", "Linear")(fit(label, Linear(1), Sigmoid()))
    }
    assertRefused("ReLU", "below 0.0")(fit("a", Linear(1), ReLU(), Dropout()))
    assertRefused("labels are about 80", "Linear")(fit("80 + 10 * a", Linear(1), GELU()))
    assertRefused("no bias", "Give it a bias")(fit(price, Linear(1, bias = false)))
    assert(fit("1 / (1 + exp(a))", Linear(1), Sigmoid()).summary.r2 > 0.98)
    assert(fit("5e4 * a", Linear(1, bias = false)).summary.r2 > 0.98)
  }

  test("a network that passes a large input on to its output trains as it is") {
    val data = rows(s"$price + 5", s"array($price)")
    def fit(on: Boolean) = quick(Sum(Identity(), Linear(1))).setStandardization(on).fit(data)
    assert(bits(fit(true)) == bits(fit(false)))
  }
}

package firesteel.train

import org.apache.spark.ml.linalg.Vectors
import org.apache.spark.ml.regression.LinearRegression
import org.apache.spark.sql.functions._

import firesteel.SparkSuite
import firesteel.ml.{MultilayerPerceptronClassificationModel, NetworkClassifier, NetworkRegressor}
import firesteel.nn._

/** Compares each solver's steps with PyTorch's, with Spark's, and with the other solvers'. */
class SolversSuite extends SparkSuite {
  private lazy val expected = recorded("solvers")
  private lazy val batch = {
    val rows = expected("x").grouped(32).toSeq.zipWithIndex.map { case (x, row) =>
      (Vectors.dense(x), row % 3, row + 1)
    }
    spark.createDataFrame(rows).toDF("features", "label", "weight")
  }

  private def start() =
    new NetworkClassifier()
      .setInputShape(Array(2, 4, 4))
      .setMaxIter(10)
      .setInitialWeightsPath("tests/fixtures/solvers_start.safetensors")
      .setNetwork(Sequential(
        Conv2d(3, 2),
        Tanh(),
        Conv2d(3, 2, bias = false),
        BatchNorm(),
        ReLU(),
        Flatten(),
        Linear(5),
        Sigmoid(),
        Linear(3)))

  private val cases = Seq[(String, NetworkClassifier => NetworkClassifier)](
    "sgd" -> (_.setSolver("sgd").setStepSize(0.3)),
    "momentum" -> (_.setSolver("sgd").setStepSize(0.2).setMomentum(0.9).setRegParam(0.01)),
    "nesterov" ->
      (_.setSolver("sgd")
        .setStepSize(0.5)
        .setMomentum(0.8)
        .setNesterov(true)
        .setMaxGradNorm(0.1)
        .setSchedule("cosine")
        .setWarmupFraction(0.3)),
    "adam" -> (_.setWeightCol("weight")),
    "adamw" -> (_.setStepSize(0.02).setWeightDecay(0.5).setSchedule("step").setDecayFactor(0.5)),
    "frozen" ->
      (_.setStepSize(0.02).setWeightDecay(0.5).setFrozen(Array("2", "3.", "6", "8.bias"))))

  for ((name, configure) <- cases) {
    test(s"$name follows PyTorch for ten steps") {
      for ((precision, tolerance) <- Seq("double" -> 1e-10, "float" -> 2e-5)) {
        val model = configure(start()).setPrecision(precision).fit(batch)
        val losses = expected(s"$name.losses")
        assertClose(model.summary.objectiveHistory, losses.head +: losses, tolerance)
        assertClose(
          bits(model).toArray,
          expected(s"$name.weights") ++ expected(s"$name.state"),
          tolerance)
      }
    }
  }

  test(
    "gd and sgd on one whole batch take the same steps, with weights, a penalty and frozen layers") {
    val fits = Seq("gd", "sgd").map { solver =>
      val model = start()
        .setSolver(solver)
        .setStepSize(0.3)
        .setMaxIter(4)
        .setRegParam(0.1)
        .setWeightCol("weight")
        .setFrozen(Array("3", "6.weight"))
        .setPrecision("double")
        .fit(batch)
      bits(model).toArray
    }
    assertClose(fits.head, fits.last, 1e-12)
  }

  test("a penalised and weighted linear model has Spark's coefficients") {
    val data = blobs(40, 9).withColumn("weight", col("label") + 0.5)
    val theirs = new LinearRegression().setFitIntercept(false).setWeightCol("weight")
    val ours = new NetworkRegressor()
      .setNetwork(Linear(1, bias = false))
      .setSolver("l-bfgs")
      .setMaxIter(60)
      .setTol(1e-12)
      .setPrecision("double")
      .setWeightCol("weight")
    assertClose(bits(ours.fit(data)).toArray, theirs.fit(data).coefficients.toArray, 1e-6)
    // Spark halves the squared error, and divides its penalty by the labels' deviation.
    val labels = column(data, "label")
    def mean(value: Double => Double) =
      labels.map(y => (y + 0.5) * value(y)).sum / labels.map(_ + 0.5).sum
    val deviation = math.sqrt(mean(y => y * y) - math.pow(mean(identity), 2))
    assertClose(
      bits(ours.setRegParam(2).fit(data)).toArray,
      theirs.setRegParam(deviation).setStandardization(false).fit(data).coefficients.toArray,
      1e-6)
  }

  test(
    "a weight of 2 repeats a row, a weight of 0 drops it, and the weights' scale is irrelevant") {
    val data = blobs(30, 20).withColumn("weight", col("label").cast("int"))
    val repeated = data.filter("label > 0").union(data.filter("label = 2"))
    def byRow() = ours().setLossAveraging("row")
    val weighted = byRow().setWeightCol("weight").fit(data)
    assertClose(weighted.weights.toArray, byRow().fit(repeated).weights.toArray, 1e-9)
    assertClose(
      Array(weighted.summary.accuracy),
      Array(weighted.evaluate(repeated.drop("weight")).accuracy),
      1e-12)
    val huge = data.withColumn("weight", signum(col("weight")) * math.pow(2, 200))
    val withoutZeros = data.filter("label > 0")
    assert(bits(adam().setWeightCol("weight").fit(huge)) == bits(adam().fit(withoutZeros)))
    val badWeights =
      Seq(lit(-1) -> "Negative", lit(null).cast("double") -> "Null or NaN", lit(0) -> "no rows")
    for ((bad, fragment) <- badWeights) {
      assertRefused(fragment)(adam().setWeightCol("weight").fit(data.withColumn("weight", bad)))
    }
  }

  test("the perceptron's options give the network that they name") {
    val perceptron = ours()
      .setSolver("adam")
      .setActivation("relu")
      .setBatchNorm(true)
      .setDropout(0.25)
      .setBatchSize(16)
      .setMaxIter(2)
    val hidden = Seq(BatchNorm(), ReLU(), Dropout(0.25))
    val modules = (Linear(7) +: hidden) ++ (Linear(5) +: hidden) :+ Linear(3)
    assert(perceptron.module == Sequential(modules: _*))
    val model = perceptron.fit(blobs(60))
    assert(bits(MultilayerPerceptronClassificationModel.load(saved(model))) == bits(model))
    val restarted = perceptron.setMaxIter(0).setInitialWeights(model.weights).fit(blobs(5))
    assert(restarted.weights == model.weights)
    assertRefused("only sigmoid layers")(model.toSpark)
    val plain = ours().setSolver("adam").setDropout(0.5).fit(blobs(60))
    assertClose(
      column(plain.toSpark.transform(blobs(9)), "probability"),
      column(plain.transform(blobs(9)), "probability"),
      1e-12)
  }

  test("impossible settings are refused before any job, and ignored params cause a warning") {
    def shaped() = adam().setInputShape(Array(6))
    val jobs = jobsOf {
      assertRefused("'2' (Dropout)", "random", "l-bfgs", "adam or sgd")(
        ours().setDropout(0.1).fit(blobs(9)))
      assertRefused("(BatchNorm)", "each batch", "gd")(
        ours().setSolver("gd").setBatchNorm(true).fit(blobs(9)))
      assertRefused("nesterov needs")(shaped().setSolver("sgd").setNesterov(true).fit(blobs(9)))
      assertRefused("Set network")(new NetworkClassifier().fit(blobs(9)))
      assertRefused("Leave the last Softmax out")(
        shaped().setNetwork(Sequential(Linear(3), Softmax())).fit(blobs(9)))
      assertRefused("2 outputs")(
        shaped().setNetwork(Graph(Graph.input, Graph.input.into(Linear(3)))).fit(blobs(9)))
      assertRefused("no layer 'fc'", "'0', '1', '2'")(shaped().setFrozen(Array("fc")).fit(blobs(9)))
      assertRefused("no layer '2.wieght'")(shaped().setFrozen(Array("2.wieght")).fit(blobs(9)))
      assertRefused("no weights to train")(shaped().setFrozen(Array("0", "2")).fit(blobs(9)))
      assertRefused("no layer '7'")(shaped().setOutputLayer("7").fit(blobs(9)))
      assertRefused("patience needs")(shaped().setPatience(2).fit(blobs(9)))
    }
    assert(jobs.isEmpty)
    val unshaped = adam().setOutputLayer("7").addListener(_ => fail("it trained"))
    assertRefused("no layer '7'")(unshaped.fit(blobs(9)))
    assert(ours().setSolver("adam").getStepSize == 0.001)
    assert(new NetworkRegressor().setSolver("sgd").getStepSize == 0.03)
    val lines = logged("firesteel.train") {
      ours().setMaxIter(1).setWeightDecay(0.1).setBatchSize(128).fit(blobs(9))
    }
    assert(lines.head.matches("WARN .*l-bfgs.* ignores weightDecay"))
  }

  test("a loss or weights that turn non-finite stop the fit, with advice") {
    val wild = new NetworkRegressor()
      .setNetwork(Sequential(Linear(8), Linear(1)))
      .setSolver("sgd")
      .setBatchSize(4)
    for (workers <- Seq(1, 3)) {
      assertRefused("The loss is", "epoch 1", "Lower stepSize")(
        wild.setStepSize(100).setNumWorkers(workers).fit(blobs(200)))
    }
    assertRefused("The loss is NaN")(
      wild.setStepSize(1e39).setNumWorkers(1).setMaxIter(1).fit(blobs(4)))
    assert(bits(wild.setStepSize(0.1).setMaxGradNorm(1).fit(blobs(200))).forall(_.abs < 10))
  }
}

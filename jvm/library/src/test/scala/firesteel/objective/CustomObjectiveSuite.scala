package firesteel.objective

import java.nio.file.{Files, Paths}

import org.apache.spark.ml.param.ParamMap
import org.apache.spark.sql.functions.expr

import firesteel.SparkSuite
import manual.current.WritingALossPage.FocalLoss
import firesteel.ml._
import firesteel.nn._

/** The estimators with a `customLoss`. */
class CustomObjectiveSuite extends SparkSuite {
  private lazy val rows = blobs(50, 40)
    .withColumn("weight", expr("label + 0.5"))
    .withColumn("held", expr("monotonically_increasing_id() % 5 = 0"))
    .localCheckpoint()

  private def figures(model: NetworkClassificationModel) =
    Seq("validationLoss", "validationMetric").flatMap(column(model.summary.history, _)).toArray ++
      model.summary.objectiveHistory

  for (solver <- Seq("l-bfgs", "gd", "sgd", "adam")) {
    test(s"with $solver, weights and validation, gamma = 0 gives the cross-entropy's fit") {
      def estimator() = adam().setSolver(solver).setPrecision("double").setNumWorkers(2)
        .setWeightCol("weight").setValidationIndicatorCol("held")
      val expected = estimator().fit(rows)
      val actual = estimator().setCustomLoss(FocalLoss(0)).fit(rows)
      assertClose(bits(actual).toArray, bits(expected).toArray, 1e-9)
      assertClose(figures(actual), figures(expected), 1e-9)
    }
  }

  test("the reported loss is the custom one, and binary labels reach it as zeros and ones") {
    val model = adam().setSolver("l-bfgs").setCustomLoss(FocalLoss(2)).fit(rows)
    val scored = model.transform(rows)
    val losses = column(scored, "probability").grouped(3).zip(column(scored, "label").iterator)
      .map { case (all, label) => -math.pow(1 - all(label.toInt), 2) * math.log(all(label.toInt)) }
    assertClose(Array(model.summary.objectiveHistory.last), Array(losses.sum / 90), 1e-5)

    val flags = rows.withColumn("label", expr("double(label = 1)"))
    def binary() = adam().setNetwork(Linear(1)).setLoss("binaryCrossEntropy")
    val custom = binary().setCustomLoss(new InJvm(Loss.binaryCrossEntropy())).fit(flags)
    assertClose(bits(custom).toArray, bits(binary().fit(flags)).toArray, 1e-5)
  }

  test("a checkpoint resumes with the same loss alone, and saved stages keep it") {
    def estimator(gamma: Double) = adam().setCustomLoss(FocalLoss(gamma))
    val path = newPath()
    estimator(2).setMaxIter(1).setCheckpointPath(path).fit(rows)
    assertRefused(
      "is from another fit",
      "customLoss")(estimator(1).setCheckpointPath(path).fit(rows))
    assertRefused("is from another fit", "customLoss")(adam().setCheckpointPath(path).fit(rows))
    val model = estimator(2).setCheckpointPath(path).fit(rows)
    assert(bits(model) == bits(estimator(2).fit(rows)))
    assert(NetworkClassifier.load(saved(estimator(3))).getCustomLoss == FocalLoss(3))

    val folder = saved(model)
    val loaded = NetworkClassificationModel.load(folder)
    assert(loaded.getCustomLoss == FocalLoss(2) && bits(loaded) == bits(model))
    val metadata = Paths.get(folder, "metadata", "part-00000")
    val edited = Files.readString(metadata).replace("FocalLoss", "GoneLoss")
      .replaceAll(""",\s*"metadataCrc32c":\d+""", "")
    Files.writeString(metadata, edited)
    Files.deleteIfExists(metadata.resolveSibling(".part-00000.crc"))
    assertRefused("GoneLoss", "not on the class path")(NetworkClassificationModel.load(folder))
  }

  test("a regressor's labels reach the loss unscaled, and errorCol holds that loss") {
    val counts = spark.range(60).selectExpr(
      "array(id * 100d) features",
      "exp(3 + id / 20) label").coalesce(2)
    val model = new NetworkRegressor().setNetwork(Linear(1)).setCustomLoss(Poisson)
      .setSolver("l-bfgs").setMaxIter(30).setErrorCol("error").fit(counts)
    val scored = model.transform(counts)
    val logRates = Array.tabulate(60)(3 + _ / 20.0)
    assertClose(column(scored, "prediction"), logRates, 1e-3)
    assertClose(column(scored, "error"), logRates.map(z => math.exp(z) * (1 - z)), 1e-4)
  }

  test("a regressor may have more outputs than its label has values") {
    val noisy = spark.range(64).selectExpr(
      "array(1d) features",
      "if(id % 2 = 0, 1d, 5d) label",
      "id >= 48 held").coalesce(1)
    val model = new NetworkRegressor().setNetwork(Linear(2)).setCustomLoss(Gaussian)
      .setSolver("l-bfgs").setMaxIter(20).setValidationIndicatorCol("held").setErrorCol("error")
      .fit(noisy)
    val first = NetworkRegressionModel.load(saved(model)).transform(noisy.limit(1))
    assertClose(column(first, "prediction"), Array(3, math.log(4)), 1e-2)
    assertClose(column(first, "error"), Array(1 + math.log(4)), 1e-2)
    val history = model.summary.history
    assert(column(history, "validationMetric") === column(history, "validationLoss"))
    assertRefused("2 outputs for a label of 1")(model.summary.rootMeanSquaredError)
  }

  test("params that the loss would ignore, and faults of the loss, are refused") {
    def focal() = adam().setCustomLoss(FocalLoss(2))
    def regressor() = new NetworkRegressor().setNetwork(Linear(1))
    assertRefused("labelSmoothing applies only")(focal().setLabelSmoothing(0.1).fit(rows))
    assertRefused("classWeights applies only")(focal().setClassWeights(Array(1, 2, 3)).fit(rows))
    assertRefused("loss applies only")(
      regressor().setCustomLoss(Poisson).setLoss("huber").fit(rows))
    assertRefused("Choose a built-in loss")(regressor().setCustomLoss(Loss.Huber()))
    assertRefused("shape [1]", "shape [3]", "targetShape")(adam().setCustomLoss(Poisson).fit(rows))
    assertRefused("Faulty(nanValue) gave the value NaN")(
      regressor().setCustomLoss(Faulty("nanValue")).fit(rows))

    val unsaved = regressor().setMaxIter(1)
    val extra = ParamMap(unsaved.customLoss -> new InJvm(Loss.SquaredError))
    assert(logged("firesteel.train")(unsaved.fit(
      rows,
      extra)).exists(_.contains("InJvm cannot be saved")))
  }
}

/** Twice the negative log-likelihood, less a constant, for a mean and a log variance. */
case object Gaussian extends Loss {
  override def targetShape(output: Shape) = Shape(1)

  override def value(output: Array[Double], target: Array[Double]) =
    output(1) + math.pow(output(0) - target(0), 2) * math.exp(-output(1))

  override def gradient(output: Array[Double], target: Array[Double]) = {
    val error = output(0) - target(0)
    Array(2 * error * math.exp(-output(1)), 1 - error * error * math.exp(-output(1)))
  }
}

package firesteel.ml.regression

import org.apache.spark.ml.linalg.Vectors

import firesteel.SparkSuite
import firesteel.ml.{NetworkRegressionModel, NetworkRegressor}
import firesteel.nn._

class RowErrorsSuite extends SparkSuite {
  private def regressor(network: Module) =
    new NetworkRegressor().setNetwork(
      network).setStepSize(0.02).setBatchSize(16).setErrorCol("error")

  test("an autoencoder's error finds the odd rows, and its reconstruction has the input's units") {
    def row(place: Double, offset: Double) =
      Tuple1(Vectors.dense(1000 + 50 * place, 0.01 * (place + offset), 7 - place))
    val usual = spark.createDataFrame((-100 to 100).map(at => row(at / 50.0, 0))).toDF("features")
    val odd = spark.createDataFrame((-2 to 2).map(row(_, 1))).toDF("features")
    val fitted = regressor(Sequential(Linear(1), Linear(3)))
      .setLabelCol("features")
      .setChannelMean(Array(1000, 0, 7))
      .setChannelStd(Array(50, 0.01, 1))
      .setReconstructionCol("again")
      .setMaxIter(40)
    val model = NetworkRegressionModel.load(saved(fitted.fit(usual)))
    val scored = model.transform(usual)
    assert(scored.columns === fitted.transformSchema(usual.schema).fieldNames)
    assertClose(column(scored, "again"), column(usual, "features"), 1e-4)
    val errors = column(model.transform(odd), "error")
    assert(errors.forall(error => column(scored, "error").forall(100 * _ < error)))
    assertClose(Array(errors.sum / 5), Array(model.evaluate(odd).meanSquaredError), 1e-6)
    val renamed = model.setFeaturesCol("today").transform(odd.toDF("today"))
    assert(column(renamed, "error") === errors)
  }

  test("the mean of errorCol is the loss, and a row with a null label has a null error") {
    val rows = blobs(40).selectExpr("features", "array(label, -label) as label")
    for (loss <- Seq("squaredError", "absoluteError", "huber")) {
      val model = regressor(Linear(2)).setLoss(loss).setHuberDelta(0.7).setMaxIter(0).fit(rows)
      val scored = model.setPredictionCol("").transform(rows)
      assert(scored.columns === Array("features", "label", "error"))
      assertClose(Array(column(scored, "error").sum / 40), model.summary.objectiveHistory, 1e-6)
      assert(model.transform(rows.selectExpr(
        "features",
        "array(1d, null) label")).head().isNullAt(2))
      val short = rows.selectExpr("features", "array(1d) label")
      assertRefused("'label' has 1 values")(model.transform(short).collect())
      assert(model.setHandleInvalid("skip").transform(short).head().isNullAt(2))
      assertRefused("errorCol", "label")(model.transform(rows.drop("label")))
    }
    assertRefused("for an autoencoder")(
      regressor(Linear(2)).setReconstructionCol("again").fit(rows))
  }
}

package firesteel.data

import scala.util.Random

import org.apache.spark.ml.Transformer
import org.apache.spark.ml.linalg.Vectors
import org.apache.spark.sql.functions._

import firesteel.SparkSuite
import firesteel.ml.{NetworkRegressor, RestrictedBoltzmannMachine}
import firesteel.nn._

/** Invalid rows and columns must be reported, and never be scored as if they were valid. */
class InvalidRowsSuite extends SparkSuite {
  private lazy val data = blobs(30, 30)
  private def regressor = new NetworkRegressor().setNetwork(Linear(1)).setMaxIter(1)

  test("a feature that is not finite fails every output of its row, and no other row") {
    val unit = data.selectExpr("array_repeat(label / 2, 7) as features", "label")
    val autoencoder = regressor.setNetwork(Linear(7)).setLabelCol("features")
      .setErrorCol("error").setReconstructionCol("again")
    // The sigmoids would turn an infinite feature into ordinary outputs.
    val models = Seq[Transformer](
      ours().setLayers(Array(7, 4, 3)).setMaxIter(0).fit(unit),
      ours().setLayers(Array(7, 4, 3)).setPrecision("float").setOutputLayer("1").fit(unit),
      regressor.fit(unit),
      autoencoder.fit(unit),
      new RestrictedBoltzmannMachine().setHiddenSize(2).setMaxIter(1).fit(unit))
    val random = new Random(1)
    for (model <- models; output <- model.transform(unit).columns.diff(unit.columns)) {
      val bad = Seq("NaN", "Infinity", "-Infinity")(random.nextInt(3))
      val kind = Seq("float", "double")(random.nextInt(2))
      val at = random.nextInt(7)
      val rows = spark.range(0, 9, 1, 1).selectExpr(
        "id",
        s"transform(sequence(0, 6), i -> $kind(if(id = 4 and i = $at, '$bad', '0.5'))) as features")
      val scored = model.transform(rows)
      withClue(s"$model, $output, $kind") {
        assertRefused(s"$bad as feature $at")(scored.select(output).collect())
        assert(column(scored.select(when(col("id") =!= 4, col(output)).as("x")).na.drop(), "x")
          .forall(java.lang.Double.isFinite))
      }
    }
  }

  test("predicting one invalid row fails too, and so do outputs that overflow") {
    val classifier = ours().setLayers(Array(6, 3)).setPrecision("float").setMaxIter(0)
      .setInitialWeights(Vectors.dense(Array.fill(21)(1.0))).fit(data)
    val machine =
      new RestrictedBoltzmannMachine().setVisibleUnits("gaussian").setMaxIter(1).fit(data)
    val spoiled = Vectors.dense(0, Double.NaN, 0, 0, 0, 0)
    assertRefused("NaN as feature 1")(classifier.predictProbability(spoiled))
    assertRefused("NaN as feature 1")(classifier.predictRaw(spoiled))
    assertRefused("NaN as feature 1")(regressor.fit(data).predict(spoiled))
    assertRefused("NaN as feature 1")(machine.reconstruct(spoiled))
    val huge = Vectors.dense(Array.fill(6)(3e38))
    assertRefused("overflowed")(classifier.predictProbability(huge))
    assertRefused("overflowed")(
      classifier.transform(partitioned(Seq(huge -> 0.0))).select("probability").collect())
  }

  test("a NaN label gives no error value, since NaN would pass any threshold") {
    val scored =
      regressor.setErrorCol("error").fit(data).transform(data.withColumn("label", lit(Double.NaN)))
    assert(scored.filter("error is null").count() == 60)
  }

  test("a column with an empty name is not used as the weight") {
    val named = data.withColumn("", when(col("label") === 0, 50.0).otherwise(1.0))
    val classifier = ours().setMaxIter(1).fit(named)
    val expected = classifier.transform(data).filter("prediction = label").count() / 60.0
    assert(
      classifier.summary.accuracy == expected && classifier.evaluate(named).accuracy == expected)
    assert(classifier.weights == ours().setMaxIter(1).fit(data).weights)
    assert(ours().setMaxIter(1).setWeightCol("").fit(named).summary.accuracy == expected)
    assert(regressor.fit(named).summary.r2 == regressor.fit(data).summary.r2)

    val flags = named.withColumn("label", expr("array(int(label = 0), int(label = 1))"))
    val several = adam().setNetwork(Linear(2)).setLoss("binaryCrossEntropy").fit(flags)
    assert(several.summary.accuracy == several.evaluate(flags.select("features", "label")).accuracy)
  }

  test("a fit that has no rows left says where they went") {
    def fit(flag: String, weight: String, label: String = "label") =
      adam().setValidationIndicatorCol("held").setWeightCol("w").setHandleInvalid("skip")
        .fit(data.selectExpr("features", s"$label as label", s"$flag as held", s"$weight as w"))
    assertRefused("no rows to train on", "60 are flagged", "validationIndicatorCol")(
      fit("true", "1"))
    assertRefused("60 have a weight of 0", "weightCol")(fit("false", "0"))
    assertRefused("flagged for validation", "have a weight of 0", "were skipped", "Null or NaN")(
      fit("label = 0", "int(label != 1)", "if(label = 2, null, label)"))
    assertRefused("no rows to validate on", "No valid row is flagged")(fit("false", "1"))
    assertRefused("no rows to validate on", "flagged have a weight of 0")(
      fit("label = 0", "int(label != 0)"))
    assertRefused("no rows with a value in the column 'features'")(
      adam().fit(data.withColumn("features", when(lit(false), col("features")))))
  }
}

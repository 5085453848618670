package firesteel.tabular

import org.apache.spark.ml.evaluation.BinaryClassificationEvaluator
import org.apache.spark.ml.functions.{array_to_vector, vector_to_array}
import org.apache.spark.sql.DataFrame
import org.apache.spark.sql.functions._

import firesteel.tabular.RawTables.{mean, noise, scored}
import firesteel.SparkSuite
import firesteel.ml.{TabularClassifier, TabularRegressor}

/** What the tabular stages learn, on tables whose truth is known. */
class TabularLearningSuite extends SparkSuite {
  private def classifier = new TabularClassifier().setEnsembleSize(2).setMaxIter(10)
  private def regressor = new TabularRegressor().setEnsembleSize(2).setMaxIter(10)

  private def table(rows: Int)(columns: String*) = RawTables.of(spark, rows)(columns: _*)

  test("300 rows need no setting, and the model holds for new ones") {
    val all = RawTables.mixed(spark, 1300, 1)
    val model = new TabularRegressor().fit(all.limit(300))
    assert(model.evaluate(all).r2 > 0.95)
    assert(model.summary.history.filter("validationLoss is null").isEmpty)
  }

  test("every kind of column carries its signal") {
    val time = s"timestamp'2024-01-01 00:00:00Z' + make_dt_interval(0, 0, int(${noise(1)} * 1e6))"
    val rows = table(3000)(
      s"$time as instant",
      s"cast(timestamp_seconds(${noise(2)} * 1e8) as timestamp_ntz) as clock",
      s"date_add(date'2020-01-01', int(${noise(3)} * 2000)) as day",
      s"exp(40 * ${noise(4)}) as skewed",
      s"if(${noise(5)} < 0.5, double('nan'), ${noise(6)}) as gappy",
      s"9007199254740992 + bigint(${noise(7)} * 40) as code",
      s"array(${noise(8)}, ${noise(9)}) as vector",
      s"array(concat('t', int(${noise(10)} * 30)), 'x') as tags",
      s"${noise(11)} < 0.5 as flag",
      "string(id) || '!' as unique",
      "7 as constant")
    val signals = Seq(
      "hour(instant) < 12",
      "hour(clock) >= 8",
      "dayofweek(day) in (1, 7)",
      "skewed > 1e4",
      "isnan(gappy)",
      "code % 2 = 0",
      "vector[1] < 0.4",
      "tags[0] like '%1%'",
      "flag")
    val labelled = rows
      .withColumn("label", expr(signals.mkString("array(", ", ", ")")))
      .withColumn("vector", array_to_vector(col("vector")))
    val model = classifier.setMaxIter(25).setCategoricalCols(Array("code")).fit(labelled)
    val hits = signals.indices.map(at => avg(expr(s"int(predictedLabel[$at] = label[$at])")))
    val shares = model.transform(labelled).select(hits: _*).head().toSeq.zip(signals)
    assert(shares.filter(_._1.asInstanceOf[Double] < 0.96) == Nil)
    assert(model.labels.toSeq == signals.indices)
  }

  test("a rare class has calibrated probabilities, and is predicted where it is likely") {
    val rows = table(12000)(s"${noise(1)} as x", s"${noise(2)} as other", s"${noise(3)} as luck")
      .withColumn("truth", expr("if(x > 0.985, 0.9, 0.03 * x)"))
      .selectExpr("x", "other", "truth", "luck < truth as label")
    val model = classifier.setMaxIter(6).setInputCols(Array("x", "other")).fit(rows)
    val all = scored(model, rows, "probability").localCheckpoint()
    assert(mean(all, "abs(p[1] - truth)") < 0.008)
    assert(mean(all.filter("x > 0.99"), "int(predictedLabel)") > 0.95)
    assert(mean(all.filter("x < 0.97"), "int(predictedLabel)") == 0)
    val numbered = all.withColumn("label", col("label").cast("double"))
    def area(ranking: String) =
      new BinaryClassificationEvaluator().setNumBins(
        0).setRawPredictionCol(ranking).evaluate(numbered)
    assertClose(Array(area("rawPrediction")), Array(area("probability")), 1e-9)
  }

  test("several targets keep their own units, and quantiles cover their shares") {
    val rows = table(5000)(
      s"${noise(1)} as x",
      s"array(1e9 + 1e6 * ${noise(1)} * ${noise(2)}, 1e-6 * (${noise(1)} + ${noise(3)})) as label")
    val levels = Array(0.1, 0.5, 0.9)
    val model = regressor.setQuantileProbabilities(levels).fit(rows)
    val all = scored(model, rows, "quantiles").withColumn("y", vector_to_array(col("prediction")))
    assert(mean(all, "abs((y[0] - 1e9) / 1e6 - x / 2)") < 0.02)
    assert(mean(all, "abs(y[1] / 1e-6 - x - 0.5)") < 0.03)
    for (target <- 0 to 1; at <- levels.indices) {
      val covered = mean(all.filter("x > 0.5"), s"int(label[$target] <= p[${3 * target + at}])")
      assert((covered - levels(at)).abs < 0.04)
    }
  }

  test("weights count, and the absolute error gives the median") {
    val rows = table(1000)(s"${noise(1)} as x", s"if(${noise(2)} < 0.2, 10d, 0d) as label")
    def typical(estimator: TabularRegressor, data: DataFrame) =
      mean(estimator.setMaxIter(6).fit(data).transform(data), "prediction")
    assert((typical(regressor, rows) - 2).abs < 0.5)
    assert(typical(regressor.setLoss("absoluteError"), rows) < 0.2)
    val weighted = rows.withColumn("w", expr("if(label > 0, 4, 1)"))
    assert((typical(regressor.setWeightCol("w"), weighted) - 5).abs < 0.7)
  }

  test("an importance is the growth of the error when its column is shuffled") {
    val rows = RawTables.mixed(spark, 2000).withColumn("constant", lit(1))
    val ranked = regressor.fit(rows).featureImportances(rows).collect()
    assert(ranked.map(_.getString(0)).toSet == rows.columns.toSet - "label")
    assert(ranked.take(3).map(_.getString(0)).toSeq == Seq("age", "colour", "weight"))
    // Shuffling a term of a sum adds twice its variance.
    val variances = Array(16.0 / 12, 4 * 0.25 * 0.75, 0.2 * 0.8) ++ Array.fill(6)(0.0)
    assertClose(ranked.map(_.getDouble(1)), variances.map(2 * _), 0.08)
  }
}

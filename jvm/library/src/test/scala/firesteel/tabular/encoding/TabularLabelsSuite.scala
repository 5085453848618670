package firesteel.tabular.encoding

import org.apache.spark.ml.Pipeline
import org.apache.spark.ml.classification.LogisticRegression
import org.apache.spark.ml.evaluation.MulticlassClassificationEvaluator
import org.apache.spark.ml.feature.{Binarizer, Bucketizer, StringIndexer, VectorAssembler}
import org.apache.spark.ml.functions.array_to_vector
import org.apache.spark.ml.tuning.{CrossValidator, ParamGridBuilder, TrainValidationSplit}
import org.apache.spark.sql.functions._

import firesteel.tabular.RawTables.{mean, noise, normal, scored}
import firesteel.SparkSuite
import firesteel.ml.{
  TabularClassificationModel,
  TabularClassifier,
  TabularRegressionModel,
  TabularRegressor
}
import firesteel.tabular.RawTables

/** Trends, outliers, quantiles and the numbering of classes. */
class TabularLabelsSuite extends SparkSuite {
  private def classifier = new TabularClassifier().setEnsembleSize(2).setMaxIter(8)
  private def regressor = new TabularRegressor().setEnsembleSize(2).setMaxIter(12)
  private def interval = regressor.setQuantileProbabilities(Array(0.05, 0.95))

  private def table(rows: Int)(columns: String*) = RawTables.of(spark, rows)(columns: _*)
  private val isCovered = "int(label between p[0] and p[1])"

  test("a line goes on beyond its range, inside an interval that widens") {
    val model =
      TabularRegressionModel.load(saved(interval.fit(table(101)("id as x", "2 * id as label"))))
    val far =
      scored(model, table(3)("element_at(array(-50, 150, 200), int(id) + 1) as x"), "quantiles")
    assertClose(column(far, "prediction"), Array(-100.0, 300, 400), 0.01)
    val widths = column(far.selectExpr("p[1] - p[0] as width"), "width")
    assert(widths.forall(_ > 1) && widths(2) > widths(1))
    assert(column(model.transform(table(1)("double('inf') as x")), "prediction").head < 3000)
  }

  test("each number's slope goes on, beside categories, curves and several targets") {
    def rows(reach: Int) = table(1500)(
      s"${noise(1)} * $reach as a",
      s"array(${noise(2)} * $reach, ${noise(3)}) as pair",
      "concat('k', id % 5) as kind").selectExpr(
      "*",
      "array(30 * a - 20 * pair[0] + 4 * int(right(kind, 1)), 9 * sin(6 * pair[1]) + 10 * a) as label")
    assert(regressor.fit(rows(1)).evaluate(rows(2)).rootMeanSquaredError < 1.5)
  }

  for (days <- Seq(150, 700))
    test(s"a noisy trend of $days days is forecast, and its interval covers") {
      val all = table(days + 90)(
        "id",
        "date_add(date'2022-01-01', int(id)) as day",
        s"100 + id / 2 + if(id % 7 = 0, 10, 0) + 5 * ${normal(1)} as label")
      val model = interval.fit(all.filter(s"id < $days").drop("id"))
      val later = scored(model, all.filter(s"id >= $days"), "quantiles")
      assert(mean(later, "prediction - label").abs < 4)
      assert(mean(later, isCovered) >= 0.8 && mean(later, "p[1] - p[0]") < 45)
    }

  private def forecastError(days: Int, label: String, columns: String*) = {
    val all = table(days + 90)(
      "id",
      "date_add(date'2021-01-01', int(id)) as day",
      s"$label + ${normal(1)} as label")
    val model =
      regressor.setMaxIter(25).fit(all.filter(s"id < $days").selectExpr(columns :+ "label": _*))
    model.evaluate(
      all.filter(s"id >= $days").selectExpr(columns :+ "label": _*)).rootMeanSquaredError
  }

  test("neither a season nor a step is continued as a trend") {
    assert(forecastError(370, "100 + 30 * sin(id / 58.13)", "day") < 2)
    assert(forecastError(500, "100 + id / 10 + 30 * cos(id / 58.13)", "day") < 2)
    // Growth that bends is no season, which would fall back by 100 as the year repeats.
    assert(forecastError(370, "100 + id * id / 1300", "day") < 25)
    // A line through the step would miss by 20.
    assert(forecastError(730, s"if(id > 400, 150, 100) + 3 * ${normal(3)}", "day") < 10)
  }

  test("a peak of one month is forecast, though the rows hold fewer than two years") {
    val all = table(30 * 34)(
      "add_months(date'2021-11-01', int(id / 30)) as day",
      s"100 + int(id / 30) + if(int(id / 30) % 12 = 1, 50, 0) + ${normal(1)} as label")
    val model = regressor.setMaxIter(25).fit(all.filter("day < '2023-09-01'"))
    // Without the peak, it would miss by 50.
    assert(model.evaluate(all.filter("day = '2023-12-01'")).rootMeanSquaredError < 15)
  }

  for ((period, cycle) <- Seq("date_add(%s, %s)" -> 7, "add_months(%s, 3 * %s)" -> 4)) {
    test(s"two cycles of $cycle periods that end on their peak are repeated, not continued") {
      val all = table(30 * 3 * cycle)(
        "id",
        period.format("date'2022-01-01'", "int(id / 30)") + " as day",
        s"100 + if(int(id / 30) % $cycle = $cycle - 1, 50, 0) + ${normal(1)} as label")
      val model = regressor.setMaxIter(25).fit(all.filter(s"id < ${60 * cycle}").drop("id"))
      // Staying at the peak would miss by over 40.
      assert(model.evaluate(all.filter(s"id >= ${60 * cycle}")).rootMeanSquaredError < 10)
    }
  }

  test("a trend goes on where the date is a number of digits, or is in parts") {
    assert(forecastError(730, "id / 2", "int(date_format(day, 'yyyyMMdd')) as day") < 3)
    for (days <- Seq(640, 730)) assert(forecastError(
      days,
      "id / 2",
      "year(day) as year",
      "month(day) as month",
      "day(day) as day") < 6)
  }

  test("counts that fall stay at 0 or above, and shares at 1 or below") {
    val rows = table(600)("id as x", s"greatest(0, int(40 - id / 15 + 3 * ${normal(1)})) as label")
    val far = table(1)("900 as x")
    val counts = scored(interval.fit(rows), far, "quantiles")
    assert(mean(counts, "least(prediction, p[0])") == 0 && mean(counts, "p[1]") > 1)
    val shares = table(600)("id as x", s"0.2 + id / 900 + ${noise(1)} * 0.13 as label")
    assert(mean(regressor.fit(shares).transform(far), "prediction") == 1)
  }

  test("shops of all sizes grow by their common share") {
    val all =
      table(6000)("int(id / 12) as t", "concat('s', id % 12) as shop", s"${normal(1)} as luck")
        .selectExpr(
          "date_add(date'2022-01-01', t) as day",
          "shop",
          "pow(1.5, int(substr(shop, 2))) * (1 + t / 400) * (1 + luck / 50) as label")
    val isPast = col("day") < lit("2023-02-01")
    val later = regressor.fit(all.filter(isPast)).transform(all.filter(!isPast))
    assert(mean(later, "abs(prediction / label - 1)") < 0.1)
  }

  /** Eight shops, each with 300 days to train on and 90 to forecast. */
  private def shops(time: String, label: String) = {
    val all = table(8 * 390)("int(id / 8) as t", "id % 8 as s", s"${normal(1)} as luck")
      .selectExpr("t", s"$time as day", "concat('shop', s) as shop", s"$label as label")
    (all.filter("t < 300").drop("t"), all.filter("t >= 300"))
  }

  for (time <- Seq("date_add(date'2022-01-01', t)", "t")) {
    test(s"shops with opposite trends in $time each keep theirs, and a new shop gets neither") {
      val (past, later) = shops(time, "500 + (s - 3.5) * t / 6 + 5 * luck")
      val model = TabularRegressionModel.load(saved(interval.fit(past)))
      val forecast = scored(model, later, "quantiles")
      // A flat forecast would miss by 20.
      assert(model.evaluate(later).rootMeanSquaredError < 8)
      assert(mean(forecast, isCovered) >= 0.8 && mean(forecast, "p[1] - p[0]") < 50)
      val ofNewShop = model.transform(later.withColumn("shop", lit("new")))
      def at(day: Int) = mean(ofNewShop.filter(s"t = $day"), "prediction")
      assert((at(389) - at(300)).abs < 15)
    }
  }

  test("shops that are known only by a number keep their own trends too") {
    val (past, later) = shops(
      "date_add(date'2022-01-01', t)",
      "500 + pmod(xxhash64(s), 900) + (pmod(s * 3, 8) - 3.5) * t / 6 + 5 * luck")
    val number = expr("int(right(shop, 1))")
    val model = regressor.fit(past.withColumn("shop", number))
    assert(model.evaluate(later.withColumn("shop", number)).rootMeanSquaredError < 10)
  }

  test("shops that only wander get no slopes, and intervals that are wide only in the future") {
    val steps = "aggregate(sequence(0, t), 0d, (sum, at) -> sum + pmod(xxhash64(s, at), 7) - 3)"
    val (past, later) = shops("date_add(date'2022-01-01', t)", s"500 + 40 * s + $steps + luck")
    val model = interval.fit(past.localCheckpoint())
    val trend = model.layout.target.asInstanceOf[Quantities].each.head.trend
    assert(trend.slopes.forall(_.byCategory.isEmpty))
    val (inside, forecast) = (scored(model, past, "quantiles"), scored(model, later, "quantiles"))
    assert(mean(forecast, isCovered) >= 0.75 && mean(inside, isCovered) >= 0.8)
    assert(mean(inside, "p[1] - p[0]") < 0.7 * mean(forecast, "p[1] - p[0]"))
  }

  test("a typing error in a number that follows no line does not run away") {
    val rows =
      table(2000)(s"if(id % 500 = 0, 900, ${noise(1)}) as x", s"pow(${noise(1)}, 3) as label")
    assert(column(regressor.fit(rows).transform(table(1)("5000 as x")), "prediction").head <= 1)
  }

  test("one absurd label moves neither the median nor the quantiles, but does move the mean") {
    val clean = table(1000)(s"${noise(1)} as x", s"210 + 190 * sin(6 * ${noise(1)}) as truth")
      .selectExpr("x", "truth", s"truth + (pmod(xxhash64(x), 11) - 5) as label")
    val dirty = clean.union(table(1)("0.5d", "0d", "999999999d"))
    def fitted(estimator: TabularRegressor, rows: org.apache.spark.sql.DataFrame) =
      scored(estimator.setMaxIter(30).setInputCols(Array("x")).fit(rows), clean, "quantiles")
    def miss(rows: org.apache.spark.sql.DataFrame) =
      mean(fitted(interval.setLoss("absoluteError"), rows), "abs(prediction - truth)")
    assert(miss(dirty) < 1.25 * miss(clean) && miss(clean) < 4)
    val means = fitted(interval, dirty)
    assert(mean(means, "prediction") > 1e4 && mean(means, "p[1] - p[0]") < 100)
  }

  test("quantiles of a log-normal label hold for its small values and its large ones") {
    val all = table(9000)(
      "id",
      s"${normal(1)} as x",
      s"exp(3 + 2 * ${normal(1)} + ${normal(3)} / 2) as label")
    val estimator = regressor.setQuantileProbabilities(Array(0.1, 0.9))
    val rows = scored(
      estimator.fit(all.filter("id < 3000").drop("id")),
      all.filter("id >= 3000"),
      "quantiles")
    for (half <- Seq("x < 0", "x > 0"); (level, at) <- Seq(0.1, 0.9).zipWithIndex) {
      assert(
        (mean(rows.filter(half), s"int(label <= p[$at])") - level).abs < 0.045,
        s"$half, $level")
    }
  }

  test("the history's error is in the label's unit, whatever the transforms are") {
    val rows = table(800)(
      "date_add(date'2022-01-01', int(id)) as day",
      s"exp(id / 200 + ${normal(1)} / 4) as label",
      "id % 4 = 0 as held")
    val model =
      interval.setLoss("absoluteError").setMaxIter(3).setValidationIndicatorCol("held").fit(rows)
    val best = column(model.summary.history, "validationMetric")(model.summary.bestEpoch - 1)
    assertClose(Array(best), Array(model.evaluate(rows.filter("held")).rootMeanSquaredError), 1e-3)
  }

  private def numbered(classes: String) = table(600)(
    s"${noise(1)} as x",
    s"element_at(array($classes), int(least(2.99, 3 * ${noise(1)} + ${noise(2)} / 3)) + 1) as label")

  for (classes <- Seq("1, 2, 3", "0d, 4d, 404d"))
    test(s"Spark's evaluators are right on the classes $classes") {
      val rows = numbered(classes)
      val model = TabularClassificationModel.load(saved(classifier.fit(rows)))
      val all = scored(model, rows, "probability").localCheckpoint()
      def metric(name: String) =
        new MulticlassClassificationEvaluator().setMetricName(name).evaluate(all)
      assert(metric("accuracy") == mean(all, "int(predictedLabel = label)") && metric("f1") > 0.8)
      assert(metric("accuracy") == model.evaluate(rows).accuracy)
      assertClose(Array(metric("logLoss")), Array(mean(all, "-ln(p[int(label)])")), 1e-9)
      assert(metric("logLoss") < 0.5)
      val features = rows.withColumn("features", array_to_vector(array("x")))
      assert(model.numClasses == new LogisticRegression().setMaxIter(0).fit(features).numClasses)
      assert(
        model.labels.map(_.toString.toDouble).toSeq == (0 until model.numClasses).map(_.toDouble))
    }

  test("thresholds and class weights have a value for each class, or for each position") {
    val rows = numbered("1, 2, 3")
    def decisions(values: Double*) = column(
      classifier.setMaxIter(
        2).setThresholds(values.toArray).setClassWeights(values.toArray).fit(rows).transform(rows),
      "prediction").toSeq
    assert(decisions(1, 1, 1e-3) == decisions(9, 1, 1, 1e-3))
    assertRefused("3 classes", "length 2")(decisions(1, 1))
  }

  test(
    "classes that are no positions still predict themselves, and a tuner keeps the better model") {
    val rows = numbered("-1, 1, 2020")
    val estimator = classifier
    val tuned = new TrainValidationSplit()
      .setEstimator(estimator)
      .setEstimatorParamMaps(new ParamGridBuilder().addGrid(estimator.maxIter, Array(0, 8)).build())
      .setEvaluator(new MulticlassClassificationEvaluator)
      .fit(rows)
    assert(tuned.validationMetrics(0) < 0.4 && tuned.validationMetrics(1) > 0.8)
    assert(tuned.transform(rows).filter("prediction != predictedLabel").isEmpty)
  }

  test("doubtful classes are refused, with their spellings") {
    def fit(classes: String) = classifier.setMaxIter(0).fit(numbered(classes))
    assertRefused("'Yes', 'yes', 'yes '")(fit("'yes', 'Yes', 'yes '"))
    assertRefused("'NA'", "missing value")(fit("'yes', 'no', 'NA'"))
    assertRefused("0.23", "whole numbers", "regressor")(fit("0.23, 0.5, 1"))
    assertRefused(
      "80 different numbers",
      "regressor")(classifier.fit(table(80)("id % 7 as x", "id * 37 as label")))
    assert(fit("'a', 'A', 'none'").numClasses == 3)
  }

  test("a column that is the label under another name is no input, unless it is named") {
    val rows = table(300)(s"${noise(1)} as x", s"if(${noise(2)} < 0.3, 'yes', 'no') as churn")
    val indexer = new StringIndexer().setInputCol("churn").setOutputCol("label")
    val pipeline = new Pipeline().setStages(Array(indexer, classifier.setMaxIter(0)))
    val warnings = logged("firesteel.ml") {
      val model = pipeline.fit(rows).stages(1).asInstanceOf[TabularClassificationModel]
      assert(model.getInputCols.toSeq == Seq("x"))
    }
    assert(warnings.exists(_.contains("'churn'")))
    val indexed = indexer.fit(rows).transform(rows)
    assert(classifier.setInputCols(Array("x", "churn")).fit(indexed).summary.accuracy == 1)
    for (untidy <- Seq("if(x < 0.02, null, churn)", "if(x < 0.5, upper(churn), churn)")) {
      val model = classifier.setMaxIter(0).fit(indexed.withColumn("churn", expr(untidy)))
      assert(model.getInputCols.toSeq == Seq("x"))
    }
    assertRefused("but 'churn'")(classifier.fit(indexed.drop("x")))
    val assembled = new VectorAssembler().setInputCols(Array("x", "label")).setOutputCol("all")
    assertRefused("Element 1", "'all'")(classifier.fit(assembled.transform(indexed)))
    val copied = rows.selectExpr("churn", "x as price", "x as label")
    assert(regressor.setMaxIter(0).fit(copied).getInputCols.toSeq == Seq("churn"))
  }

  test("the input of a Binarizer or a Bucketizer that made the label is no input") {
    val rows = table(300)(s"${noise(1)} as x", s"${noise(2)} as spend")
    val binarizer = new Binarizer().setInputCol("spend").setOutputCol("label").setThreshold(0.7)
    val bucketizer =
      new Bucketizer().setInputCol("spend").setOutputCol("label").setSplits(Array(0, 0.2, 0.5, 1))
    for (stage <- Seq(binarizer, bucketizer)) {
      assert(classifier.setMaxIter(0).fit(stage.transform(rows)).getInputCols.toSeq == Seq("x"))
    }
  }

  test("a number from which the label was computed is refused, but a plain rule or series is not") {
    val rows = table(300)(
      "id",
      s"${noise(1)} as x",
      s"${noise(2)} as z",
      s"1 + 9 * ${noise(1)} + ${noise(3)} as price")
    def estimator = regressor.setMaxIter(0)
    for (label <- Seq("ln(price)", "1 / price", "round(sqrt(price), 2)", "100 * price")) {
      val labelled = rows.selectExpr("x", "price", s"$label as label")
      assertRefused("'price'", "inputCols")(estimator.fit(labelled))
      assert(estimator.setInputCols(Array("x", "price")).fit(labelled).getInputCols.length == 2)
    }
    for (columns <- Seq(Seq("x", "z", "2 * x as label"), Seq("id", "z", "id * id + z as label"))) {
      assert(estimator.fit(rows.selectExpr(columns: _*)).getInputCols.length == 2)
    }
  }

  test("a tuner's foldCol is no input") {
    val tuner = new CrossValidator()
      .setEstimator(classifier.setMaxIter(0))
      .setEstimatorParamMaps(new ParamGridBuilder().build())
      .setEvaluator(new MulticlassClassificationEvaluator)
      .setNumFolds(2)
      .setFoldCol("fold")
    val tuned = tuner.fit(numbered("0, 1, 2").withColumn("fold", expr("int(x * 1e4) % 2")))
    assert(tuned.bestModel.asInstanceOf[TabularClassificationModel].getInputCols.toSeq == Seq("x"))
  }
}

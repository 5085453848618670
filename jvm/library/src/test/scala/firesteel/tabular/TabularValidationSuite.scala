package firesteel.tabular

import org.apache.spark.sql.DataFrame
import org.apache.spark.sql.functions._

import firesteel.tabular.RawTables.{mean, noise, normal}
import firesteel.SparkSuite
import firesteel.ml.{TabularClassificationModel, TabularClassifier, TabularModel, TabularRegressor}

/** Validation where rows depend on each other: entities that repeat, and time. */
class TabularValidationSuite extends SparkSuite {
  private def classifier = new TabularClassifier().setEnsembleSize(2).setMaxIter(8)
  private def regressor = new TabularRegressor().setEnsembleSize(2).setMaxIter(8)

  private def reported(model: TabularModel[_], figure: String) =
    model.training.history.filter(
      s"epoch = ${model.training.bestEpoch}").select(figure).head().getDouble(0)

  private def logLoss(model: TabularClassificationModel, rows: DataFrame) = mean(
    RawTables.scored(model, rows, "probability"),
    "-ln(if(label = 1, p[1], p[0]))")

  /** Each person has five rows. The label is the person's, and partly follows `age`. */
  private def people(first: Int, count: Int, visits: Range = 0 until 5) =
    spark.range(first.toLong, (first + count).toLong, 1, 2)
      .selectExpr(
        "concat('p', id) as person",
        "id as number",
        s"int(${noise(1)} * 60) as age",
        s"round(${noise(2)} * 1e5, 2) as income",
        s"int(${noise(3)} * 40) as band",
        s"concat('r', int(${noise(4)} * 12)) as region",
        s"int(${noise(5)} < 0.2 + ${noise(1)} * 0.6) as label",
        s"explode(sequence(${visits.head}, ${visits.last})) as visit")
      .selectExpr("*", "pmod(xxhash64(number, visit), 1000) / 1000 as reading")

  for (known <- Seq("person, age, income", "number, age", "age, income", "age, band, region")) {
    test(s"people who are known by $known are validated as new ones") {
      def rows(first: Int, count: Int) =
        people(first, count).selectExpr(known.split(", ").toSeq :+ "reading" :+ "label": _*)
      val model = classifier.fit(rows(0, 600))
      val truth = logLoss(model, rows(1000, 2000))
      assert(truth < math.log(2))
      assert((reported(model, "validationLoss") / truth - 1).abs < 0.15)
    }
  }

  test("random folds would report far too little, and a person who returns is still known") {
    val rows = people(0, 600).drop("number")
    val random = classifier.setValidationSplit("random").fit(rows)
    assert(reported(random, "validationLoss") < 0.2)
    val model = TabularClassificationModel.load(saved(classifier.fit(rows)))
    assert(logLoss(model, people(0, 600, 5 until 7)) < 0.05)
    assert(model.featureImportances(rows).head().getString(0) == "person")
  }

  test("an id is found behind columns of more values, and behind a strong trend") {
    val labs = (1 to 4).map(at => s"pmod(xxhash64(number, visit, $at), 900) as lab$at")
    val patients = people(0, 200, 0 until 8).selectExpr(labs :+ "person" :+ "label": _*)
    assert(reported(classifier.fit(patients), "validationLoss") > 0.6)
    val growing = people(0, 200, 0 until 8)
      .selectExpr(
        "number",
        "visit",
        "3 * visit + pmod(xxhash64(number), 100) / 30 + reading / 5 as label")
    assert(reported(regressor.fit(growing), "validationMetric") > 0.8)
  }

  test("a shop that returns keeps its own slope and its narrow interval") {
    def sales(visits: Range) = people(0, 60, visits).selectExpr(
      "person as shop",
      "income as area",
      "reading as x",
      "pmod(xxhash64(number), 20) + pmod(xxhash64(number, 1), 6) * reading + " +
        "pmod(xxhash64(visit, number, 2), 100) / 100 as label")
    val path = newPath()
    def estimator =
      regressor.setMaxIter(25).setQuantileProbabilities(Array(0.05, 0.95)).setCheckpointPath(path)
    val epochs = Seq.newBuilder[Int]
    val model = estimator.addListener(epochs += _.epoch).fit(sales(0 until 40))
    assert(reported(
      model,
      "validationMetric") > 4 && epochs.result() == (1 to model.summary.history.count().toInt))
    val later = RawTables.scored(model, sales(40 until 50), "quantiles")
    assert(mean(later, "abs(prediction - label)") < 0.5 && mean(later, "p[1] - p[0]") < 3)
    assert(estimator.fit(
      sales(0 until 40)).learned.weights.toDoubles === model.learned.weights.toDoubles)
  }

  for (id <- Seq("concat('s', number) as shop", "number as shop", "income as area")) {
    test(s"shops with many rows, known by $id, get wide intervals only if they are new") {
      def sales(first: Int, count: Int, visits: Range) = people(first, count, visits).selectExpr(
        Seq(
          id,
          "reading",
          "pmod(xxhash64(number), 100) / 10 + 3 * reading + " +
            "pmod(xxhash64(visit, number, 2), 100) / 100 as label") ++
          Seq("band").filter(_ => id.contains("area")): _*)
      val estimator = regressor.setEnsembleSize(4).setQuantileProbabilities(Array(0.1, 0.9))
      val model = estimator.setMaxIter(5).fit(sales(0, 60, 0 until 110))
      assert(reported(model, "validationMetric") < 0.6)
      val known = RawTables.scored(model, sales(0, 60, 200 until 210), "quantiles")
      assert(mean(known, "abs(prediction - label)") < 0.4 && mean(known, "p[1] - p[0]") < 1.5)
      val strangers = RawTables.scored(model, sales(1000, 400, 0 until 2), "quantiles")
      assert(mean(strangers, "int(label between p[0] and p[1])") > 0.65)
      // The shops' own levels have a standard deviation of 2.9.
      assert(math.sqrt(mean(strangers, "pow(prediction - label, 2)")) < 3.7)
    }
  }

  test("a new shop gets what its columns say, although its id would explain as much") {
    def sales(first: Int, count: Int, visits: Range) = people(first, count, visits).selectExpr(
      "person as shop",
      "income * (1 + reading / 50) as size",
      "income / 1e4 + pmod(xxhash64(number), 100) / 70 + pmod(xxhash64(visit, number, 2), 100) / 100 as label")
    val (rows, strangers) = (sales(0, 40, 0 until 110), sales(1000, 400, 0 until 2))
    val model = regressor.fit(rows)
    assert(model.evaluate(sales(0, 40, 200 until 210)).rootMeanSquaredError < 0.4)
    // What the size leaves of a shop's label has a standard deviation of 0.5.
    assert(model.evaluate(strangers).rootMeanSquaredError < 0.7)
  }

  test("people without an id are held out, and a new town has its own ensemble beside that") {
    def rows(first: Int) = people(first, 2000, 0 until 3).selectExpr(
      "concat('t', int(number / 50)) as town",
      "income",
      "age",
      "reading",
      "pmod(xxhash64(int(number / 50)), 100) / 10 + pmod(xxhash64(number), 100) / 30 as label")
    val model = regressor.setQuantileProbabilities(Array(0.1, 0.9)).fit(rows(0))
    // People within a town have a standard deviation of 0.96.
    assert((reported(model, "validationMetric") - 0.96).abs < 0.1)
    val elsewhere = RawTables.scored(model, rows(2000), "quantiles")
    assert(mean(elsewhere, "int(label between p[0] and p[1])") > 0.65)
  }

  test("where the id is the only input, a new person gets the classes' shares") {
    def rows(first: Int) = people(first, 300).select("person", "label")
    val fitted = classifier.fit(rows(0))
    val model = TabularClassificationModel.load(saved(fitted))
    assert(logLoss(model, rows(0)) < 0.05)
    assert((logLoss(model, rows(1000)) - math.log(2)).abs < 0.02)
    assert((reported(fitted, "validationLoss") - math.log(2)).abs < 0.02)
  }

  test("with many classes too, known and new people each have their ensemble") {
    def rows(first: Int) = people(first, 500)
      .selectExpr("person", "reading", "concat('c', pmod(xxhash64(number), 70)) as label")
    val model = classifier.fit(rows(0))
    assert(model.evaluate(rows(0)).accuracy > 0.9)
    val strangers = RawTables.scored(model, rows(1000), "probability")
    assert(mean(strangers, "array_max(p)") < 0.05)
  }

  /** Each of these states has 15 years, and eight measures of its size that nearly agree. */
  private def sizedStates(first: Int, count: Int, label: String) = {
    def uniform(stream: Int) = s"pmod(xxhash64(number, $stream), 1000) / 1000"
    val sizes = (1 to 8).map { at =>
      s"pow(0.02 + ${uniform(0)}, -1) * (1 + ${uniform(at)} / 2 + reading / 50) as size$at"
    }
    people(first, count, 0 until 15)
      .selectExpr(sizes :+ "number" :+ "1990 + visit as year" :+ s"${uniform(9)} as level": _*)
      .withColumn("label", expr(s"$label + pmod(xxhash64(size1), 100) / 100"))
      .drop("level")
  }

  for (isNamed <- Seq(false, true)) {
    val panel = if (isNamed) "a small panel with a groupCol" else "a small panel without a key"
    def fitted(rows: DataFrame) =
      if (isNamed) regressor.setEnsembleSize(8).setGroupCol("number").fit(rows)
      else regressor.setEnsembleSize(8).fit(rows.drop("number"))

    test(s"$panel reports the error of new states, whose levels its numbers do not explain") {
      val strangers = sizedStates(1000, 300, "10 * level")
      // As in any small panel, some new states are larger than all that training saw.
      val models = (0 until 3).map { draw =>
        fitted(sizedStates(30 * draw, 30, "10 * level").filter("size1 < 15"))
      }
      val truths = models.map(_.evaluate(strangers).rootMeanSquaredError)
      // The levels have a standard deviation of 2.9.
      assert(truths.sum / truths.length < 3.8)
      assert((models.map(reported(_, "validationMetric")).sum / truths.sum - 1).abs < 0.15)
    }

    test(s"$panel keeps a true trend in the states' size") {
      val model = fitted(sizedStates(0, 30, "level + 3 * size2").filter("size1 < 15"))
      val giants = sizedStates(1000, 300, "level + 3 * size2").filter("size1 > 25")
      assert(mean(model.transform(giants), "abs(prediction / label - 1)") < 0.1)
    }
  }

  private def states(first: Int, count: Int, years: Int, entity: String = "number") = {
    val traits = (1 to 4).map { at =>
      s"pmod(xxhash64($entity, $at), 100000) / 100 * (1 + visit / 20) + reading * 9 as trait$at"
    }
    people(first, count, 0 until years).selectExpr(
      traits :+ "1990 + visit as year" :+ s"pmod(xxhash64($entity), 100) / 29 as label": _*)
      .withColumn("label", expr("label + pmod(xxhash64(trait1), 100) / 300"))
  }

  private def keepsRowsTogether(rows: DataFrame) =
    logged("firesteel.ml")(regressor.setMaxIter(0).fit(rows)).exists(_.contains("them together"))

  // The larger panel has more rows than the sample that the first pass draws.
  for ((count, years) <- Seq(120 -> 8, 700 -> 40)) {
    test(s"a panel of $count states without a key is validated on new ones, unlike other rows") {
      val model = regressor.setEnsembleSize(4).setMaxIter(20).fit(states(0, count, years))
      val truth = model.evaluate(states(1000, 300, years)).rootMeanSquaredError
      assert(truth < 1.15 && (reported(model, "validationMetric") / truth - 1).abs < 0.15)
      assert(!keepsRowsTogether(states(0, count, years, "number, visit")))
    }
  }

  test("a panel is recognised with many entities and few periods too") {
    assert(keepsRowsTogether(states(0, 20000, 4)))
  }

  test(
    "independent rows with a lopsided flag are no panel, although neighbours share their labels") {
    for (count <- Seq(6000, 40000)) {
      val traits = (1 to 3).map(at => s"${noise(at)} as x$at")
      val rows = RawTables.of(spark, count)(traits :+ s"int(${noise(4)} > 0.65) as flag": _*)
      assert(!keepsRowsTogether(rows.withColumn("label", expr("x1 + x2 * x3"))))
    }
  }

  private def behindNoise(rows: DataFrame) =
    rows.selectExpr((1 to 270).map(at => s"xxhash64(reading, $at) / 1e19 as x$at") :+ "*": _*)

  test("entities and trends are found in any column of a wide table") {
    assert(keepsRowsTogether(behindNoise(people(0, 200).select("person", "reading", "label"))))
    def sized(first: Int) = behindNoise(people(first, 600, 0 to 0).selectExpr(
      "reading",
      "number as size",
      "number + 20 * reading as label"))
    val model = regressor.fit(sized(0))
    // A flat forecast would miss by over 300.
    assert(model.evaluate(sized(600)).rootMeanSquaredError < 30)
  }

  for (isNamed <- Seq(false, true); visits <- Seq(6, 110)) {
    val time = if (isNamed) "a timeCol" else "drift"
    test(s"where $time chooses the folds, new shops with $visits rows have their own ensemble") {
      def sales(first: Int, count: Int) = people(first, count, 0 until visits).selectExpr(
        "person as shop",
        "reading",
        s"date_add(date'2020-01-01', int((visit + reading) * 300 / $visits)) as day",
        s"24 * (visit + reading) / $visits + pmod(xxhash64(number), 100) / 10 + " +
          "pmod(xxhash64(visit, number, 2), 100) / 100 as label")
      val estimator = regressor.setEnsembleSize(4).setQuantileProbabilities(Array(0.1, 0.9))
      if (isNamed) estimator.setTimeCol("day")
      val model = estimator.fit(sales(0, 4800 / visits))
      assert(model.evaluate(sales(0, 4800 / visits)).rootMeanSquaredError < 1.5)
      val strangers = RawTables.scored(model, sales(1000, 300), "quantiles")
      assert(mean(strangers, "int(label between p[0] and p[1])") > 0.65)
      // The shops' own levels have a standard deviation of 2.9.
      assert(math.sqrt(mean(strangers, "pow(prediction - label, 2)")) < 3.3)
    }
  }

  test("a numbered day whose rows share their noise keeps its trend") {
    val rows = RawTables.of(spark, 1950)(
      "int(id / 5) as t",
      s"${noise(1)} as x",
      s"int(id / 5) / 2 + pmod(xxhash64(int(id / 5)), 21) + 9 * ${noise(1)} + ${normal(2)} as label")
    val model = regressor.fit(rows.filter("t < 300"))
    // The days' noise has a standard deviation of 6, and a flat forecast would miss by 26.
    assert(model.evaluate(rows.filter("t >= 300")).rootMeanSquaredError < 8)
    assert(model.evaluate(rows.filter("t < 300")).rootMeanSquaredError < 4)
  }

  test("copies of a row share a fold") {
    val rows =
      RawTables.of(spark, 500)(s"${noise(1)} as x", s"${noise(2)} as y", s"${normal(3)} as label")
    val model = regressor.setMaxIter(20).fit(rows.union(rows).union(rows))
    assert(reported(model, "validationMetric") > 0.85)
  }

  test("what is known of an entity is kept for it, and for no other") {
    def rows(first: Int, visits: Range) = people(first, 500, visits).selectExpr(
      "person",
      "reading",
      "4 * reading + pmod(xxhash64(number), 100) / 10 as label")
    val model = regressor.setQuantileProbabilities(Array(0.1, 0.9)).fit(rows(0, 0 until 4))
    assert(model.evaluate(rows(0, 4 until 6)).rootMeanSquaredError < 0.6)
    val strangers = rows(1000, 0 until 2)
    val truth = model.evaluate(strangers).rootMeanSquaredError
    assert((reported(model, "validationMetric") / truth - 1).abs < 0.15)
    val covered =
      mean(RawTables.scored(model, strangers, "quantiles"), "int(label between p[0] and p[1])")
    assert((covered - 0.8).abs < 0.1)
  }

  test("shops with many rows each, and a grid of few values, keep random folds") {
    val shops = RawTables.of(spark, 3000)(
      "concat('s', id % 100) as shop",
      s"${noise(1)} as x",
      s"pmod(xxhash64(id % 100), 100) / 10 + ${normal(2)} * 0.3 as label")
    assert(reported(regressor.fit(shops), "validationMetric") < 0.5)
    val grid =
      RawTables.of(spark, 3000)("id % 7 as a", "id % 5 as b", "(id % 7 + id % 5) % 2 as label")
    assert(reported(classifier.setMaxIter(20).fit(grid), "validationMetric") > 0.99)
  }

  test("groupCol holds out whole groups, however few, and is no input") {
    val rows = RawTables.of(spark, 1200)(
      "if(id % 100 = 0, null, id % 12) as ward",
      s"id % 12 + ${noise(1)} / 4 as scanner",
      "id % 2 as label")
    val model = classifier.setGroupCol("ward").fit(rows)
    assert(model.getInputCols.toSeq == Seq("scanner"))
    assert(reported(model, "validationMetric") < 0.7)
    assertRefused(
      "groupCol",
      "two values")(classifier.setGroupCol("ward").fit(rows.withColumn("ward", lit(3))))
    assertRefused("groupCol", "'room'")(classifier.setGroupCol("room").fit(rows))
    assertRefused("groupCol", "validationSplit")(
      classifier.setGroupCol("ward").setValidationSplit("random").fit(rows))
  }

  /** The label's level jumps at random every ten days. */
  private def days(count: Int) = RawTables.of(spark, 4 * count)(
    "date_add(date'2020-01-01', int(id / 4)) as day",
    s"${noise(1)} as x",
    s"pmod(xxhash64(int(id / 40)), 100) / 10 + 3 * ${noise(1)} as label")

  test(
    "a label that drifts with a date is validated on the latest rows, which the model still learns") {
    val (past, later) = (days(500), days(900).filter("day >= date_add(date'2020-01-01', 500)"))
    val model = regressor.fit(past)
    assert((reported(
      model,
      "validationMetric") / model.evaluate(later).rootMeanSquaredError - 1).abs < 0.3)
    assert(reported(regressor.setValidationSplit("random").fit(past), "validationMetric") < 2)

    val changed = past.withColumn("label", expr("x + if(day > date'2021-03-01', 5, 0)"))
    val numbered = changed.withColumn("day", unix_date(col("day")))
    val single = regressor.setEnsembleSize(1).setTimeCol("day").fit(numbered)
    assert(reported(single, "validationMetric") > 2)
    assert(single.evaluate(numbered.filter("label > 5")).rootMeanSquaredError < 2)
  }

  test("with both, validation has the latest rows of groups that its member never sees") {
    val rows = people(0, 200).selectExpr("person", "visit", "label", "reading")
    val table = Seq("label", "visit").map(RawTables.column(rows, _))
    val survey = firesteel.tabular.statistics.TableSurvey.of(rows, table.head, table.tail)
    val groups = Folds.grouped(rows, Seq(col("person")), 0, survey, 8, 0)
    val times =
      survey.columns.head.asInstanceOf[firesteel.tabular.statistics.NumberSurvey].buckets.head
    val folded = rows.withColumn("fold", Folds.forward(table(1), times, Some(groups)).fold)
    val (validated, trained) = (folded.filter("fold = 0"), folded.filter("fold > 0"))
    assert(validated.count() == 50 && validated.filter("visit < 4").isEmpty)
    assert(trained.filter("visit = 4").isEmpty && trained.join(validated, "person").isEmpty)
    assert(classifier.setGroupCol("person").setTimeCol("visit").setMaxIter(1).fit(rows).hasSummary)
  }

  test("a timeCol must order the rows") {
    assertRefused("timeCol", "Cast")(classifier.setTimeCol("region").fit(people(0, 20)))
    assertRefused(
      "timeCol",
      "one value")(classifier.setTimeCol("visit").fit(people(0, 20, 0 until 1)))
  }
}

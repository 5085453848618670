package firesteel.tabular.encoding

import org.apache.spark.ml.feature.{StringIndexer, VectorAssembler}
import org.apache.spark.scheduler.{SparkListener, SparkListenerStageCompleted}
import org.apache.spark.sql.DataFrame
import org.apache.spark.sql.functions._

import firesteel.tabular.RawTables.{noise, normal}
import firesteel.SparkSuite
import firesteel.ml.{
  TabularClassificationModel,
  TabularClassifier,
  TabularRegressionModel,
  TabularRegressor
}
import firesteel.tabular.RawTables
import firesteel.tabular.statistics.{Spelling, Terms}

/** Strings as prose, as other spellings of a category, and as numbers and dates in disguise. */
class TabularStringsSuite extends SparkSuite {
  private def classifier = new TabularClassifier().setEnsembleSize(1).setMaxIter(6)
  private def regressor = new TabularRegressor().setEnsembleSize(2).setMaxIter(10)

  private def table(rows: Int)(columns: String*) = RawTables.of(spark, rows)(columns: _*)

  private def word(stream: Int) =
    s"concat('w', chr(97 + int(${noise(stream)} * 26)), chr(97 + int(${noise(stream + 9)} * 9)))"

  test("prose is read as words and pairs, and ids and short names are not") {
    val verdict = "element_at(array('not good, but bad', 'Good, but not bad!'), int(id % 2) + 1)"
    val rows = table(1500)(
      s"concat_ws(' ', ${word(1)}, $verdict, ${word(2)}) as review",
      "concat('shop ', id % 400) as shop",
      s"element_at(array('New York', 'San Luis Obispo'), int(${noise(3)} * 2) + 1) as town",
      "id % 2 as label",
      "id >= 1000 as isNew")
    val model = classifier.setValidationSplit("random").fit(rows.filter("!isNew").drop("isNew"))
    assert(model.getTextCols.toSeq == Seq("review"))
    val unseen = rows.filter("isNew").withColumn("shop", lit("none"))
    assert(TabularClassificationModel.load(saved(model)).evaluate(unseen).accuracy > 0.98)
    def texts(estimator: TabularClassifier) = estimator.setMaxIter(0).fit(rows).getTextCols.toSeq
    assert(texts(classifier.setTextCols(Array("town"))) == Seq("town"))
    assert(texts(classifier.setCategoricalCols(Array("review"))) == Nil)
    for (name <- Seq("term", "terms", "cells")) {
      val renamed = rows.withColumnRenamed("review", name)
      assert(classifier.setMaxIter(0).fit(renamed).getTextCols.toSeq == Seq(name))
    }
    assertRefused("isNew", "string", "textCols")(texts(classifier.setTextCols(Array("isNew"))))
  }

  test("rare terms count, for any kind of label, and noise words leave the history honest") {
    // Each of 400 telling words is in a few rows, and far too rare to be embedded.
    val rows = table(4000)(
      s"int(${noise(1)} * 400) as topic",
      s"concat_ws(' ', ${word(2)}, ${word(3)}, ${word(4)}) as filler",
      s"${noise(5)} as luck",
      "id >= 3000 as isNew")
      .selectExpr(
        "*",
        "concat(filler, ' ', translate(string(topic), '0123456789', 'abcdefghij')) as text")
    def fitted(label: String) = {
      val labelled = rows.selectExpr("text", s"$label as label", "isNew")
      (labelled.filter("!isNew").drop("isNew"), labelled.filter("isNew"))
    }
    for ((label, least) <- Seq("topic % 2" -> 0.95, "topic % 40" -> 0.8)) {
      val (past, later) = fitted(label)
      assert(classifier.fit(past).evaluate(later).accuracy > least, label)
    }
    val (amounts, laterAmounts) = fitted("topic % 8")
    assert(regressor.setMaxIter(5).fit(amounts).evaluate(laterAmounts).r2 > 0.8)
    val ofNoise = classifier.fit(fitted("luck < 0.5")._1)
    assert(column(ofNoise.summary.history, "validationLoss").forall(_ > 0.68))
  }

  test("terms are runs of letters and digits, or single characters where there are no spaces") {
    assert(Terms.of("So-so, so SO!").toSeq == Seq("so", "so so"))
    assert(Terms.words("Cafe\u0301 x2 很好ok") == Seq("café", "x2", "很", "好", "ok"))
    assert(Terms.words("ok👍👍") == Seq("ok", "👍", "👍"))
    assert(Terms.of(" ").isEmpty && Terms.of(null) == null)
  }

  test("an indexer's output is a category, alone and inside a vector") {
    val rows = table(6000)(
      s"concat('s', int(${noise(1)} * 300)) as shop",
      s"${noise(2)} as x",
      s"pmod(xxhash64(int(${noise(1)} * 300)), 130) / 10 + ${noise(2)} + 0.3 * ${normal(3)} as label",
      "id >= 5000 as isNew")
    val indexed =
      new StringIndexer().setInputCol("shop").setOutputCol("index").fit(rows).transform(rows)
    val all = new VectorAssembler().setInputCols(Array(
      "x",
      "index")).setOutputCol("features").transform(indexed)
    for (columns <- Seq(Array("x", "index"), Array("features"))) {
      val model = TabularRegressionModel.load(
        saved(regressor.setInputCols(columns).fit(all.filter("!isNew"))))
      assert(model.evaluate(all.filter("isNew")).rootMeanSquaredError < 0.4)
      assert(model.featureImportances(all, 200).count() == columns.length)
    }
  }

  private lazy val typed = table(200)(
    s"round(${noise(1)} * 9000 + 20, 1) as amount",
    s"date_add(date'2023-01-01', int(${noise(2)} * 700)) as day",
    s"timestamp_seconds(1.8e9 + int(${noise(3)} * 5e5) * 60) as time",
    s"${noise(4)} as x",
    s"${noise(1)} > 0.5 as label").localCheckpoint()

  private val disguises = Seq(
    "string(amount)" -> "amount",
    "'$' || int(amount)" -> "int(amount)",
    "int(amount) || '%'" -> "int(amount)",
    "amount || ' kg'" -> "amount",
    "format_number(amount, 1)" -> "amount",
    "replace(string(amount), '.', ',')" -> "amount",
    "translate(format_number(amount, 2), ',.', '.,') || ' €'" -> "amount",
    "if(x < 0.5, '(' || amount || ')', '' || amount)" -> "if(x < 0.5, -amount, amount)",
    "int(amount) || if(x < 0.5, 'k', 'M')" -> "int(amount) * if(x < 0.5, 1e3, 1e6)",
    "'$' || int(amount) || if(x < 0.5, 'K', '')" -> "int(amount) * if(x < 0.5, 1e3, 1)",
    "int(amount) || ' sq. ft.'" -> "int(amount)",
    "'Rs. ' || amount" -> "amount",
    "'CAD ' || amount || if(x < 0.5, '-', '')" -> "if(x < 0.5, -amount, amount)",
    "if(x < 0.2, '<', '') || amount || ' m2'" -> "amount",
    "date_format(day, 'yyyyMMdd')" -> "day",
    "string(int(amount))" -> "int(amount)",
    "if(x < 0.1, 'unknown', string(int(x * 80)))" -> "if(x < 0.1, null, int(x * 80))",
    "string(time)" -> "time",
    "date_format(time, 'M/d/yyyy h:mm a')" -> "time") ++
    Seq(
      "yyyy-MM-dd",
      "dd/MM/yyyy",
      "M/d/yy",
      "d MMM yyyy",
      "MMMM d, yyyy",
      "dd.MM.yyyy",
      "dd-MMM-yy")
      .map(pattern => s"date_format(day, '$pattern')" -> "day")

  test("numbers and dates in strings are refused, with a cast that gives their values") {
    for ((disguise, value) <- disguises) withClue(s"$disguise: ") {
      val rows = typed.withColumn("a b", expr(disguise))
      val estimator = classifier.setMaxIter(0).setInputCols(Array("a b", "x"))
      val message = intercept[IllegalArgumentException](estimator.fit(rows)).getMessage
      assert(message.contains("'a b'") && message.contains("categoricalCols"))
      val cast = """Cast it with (.*)\. As categories""".r.findFirstMatchIn(message).get.group(1)
      assert(rows.filter(s"not ($cast <=> $value)").isEmpty)
    }
  }

  test("dates of any other form are refused too") {
    val forms = Seq(
      "E, dd MMM yyyy HH:mm:ss z",
      "EEEE, MMMM d, yyyy",
      "dd/MMM/yyyy:HH:mm:ss Z",
      "yyyy-MMM-dd",
      "yyyy年M月d日")
    for (form <- forms) {
      assertRefused(
        "'s'",
        "to_timestamp")(classifier.fit(typed.withColumn("s", date_format(col("time"), form))))
    }
  }

  test("an ambiguous format gets both casts") {
    def fit(disguise: String) = classifier.fit(typed.withColumn("s", expr(disguise)))
    assertRefused(
      "'d/M/yyyy'",
      "'M/d/yyyy'")(fit("(1 + day(day) % 12) || date_format(day, '/M/yyyy')"))
    assertRefused("'[^0-9.]'", "'[^0-9,]'")(fit("format_number(1000 + int(amount), 0)"))
  }

  test("ids, postcodes, seats and a few percentages stay categories") {
    val rows = table(2000)(
      "string(1000 + id % 97) as customer",
      "lpad(string(id % 89 * 13), 5, '0') as postcode",
      "(id % 30) || chr(65 + id % 4) as seat",
      "(id % 4 * 10) || '%' as discount",
      s"${noise(1)} as x",
      s"pmod(xxhash64(id % 97), 10) + ${noise(2)} as label")
    assert(regressor.setMaxIter(0).fit(rows).layout.encoding.tabled.length == 3)
  }

  private lazy val towns = table(300)(
    "element_at(array('Paris', 'São Paulo', 'Lyon'), int(id % 3) + 1) as town",
    "array(concat('Tag', id % 20)) as tags",
    s"${noise(1)} as x",
    s"${noise(2)} < id % 3 / 3 as label").localCheckpoint()
  private lazy val ofTowns = classifier.fit(towns)
  private def shares(rows: DataFrame) = column(ofTowns.transform(rows), "probability").toSeq

  test("another spelling of a category scores as the one that training had") {
    val respelt =
      Seq("upper(town)", "' ' || town", "town || '\u00a0'", "replace(town, 'ão ', 'a\u0303o  ')")
    for (town <- respelt) assert(shares(towns.withColumn("town", expr(town))) == shares(towns))
    assert(shares(towns.withColumn("tags", expr("array(lower(tags[0]))"))) == shares(towns))
    assert(shares(towns.withColumn("town", lit("Oslo"))) != shares(towns))
    assert(Spelling.normalised("\ufeff A\tB ") == "a b")
  }

  test("unseen categories are counted by column, in the UI and the log") {
    val counts = new java.util.concurrent.ConcurrentHashMap[String, Any]
    val listener = new SparkListener {
      override def onStageCompleted(stage: SparkListenerStageCompleted): Unit =
        for (sum <- stage.stageInfo.accumulables.values; name <- sum.name
          if name.contains("unseen")) {
          counts.put(name, sum.value.get)
        }
    }
    val moved = towns.withColumn("town", expr("if(town = 'Lyon', 'Oslo', upper(town))"))
    ofTowns.hasSummary
    spark.sparkContext.addSparkListener(listener)
    val lines =
      try logged("firesteel.ml")(jobsOf(shares(moved)))
      finally spark.sparkContext.removeSparkListener(listener)
    assert(counts.size == 1 && counts.get("Firesteel unseen categories in town") == 100L)
    assert(lines.count(_.contains("50 values of 'town'")) == 2)
  }

  test("a column of a CSV file that is all empty is one of nulls, whatever its type was") {
    val rows = RawTables.classified(spark, 60)
    val model = classifier.setMaxIter(1).fit(rows)
    for (name <- Seq("age", "day", "member", "pair")) {
      def having(value: String) =
        column(model.transform(rows.withColumn(name, expr(value))), "probability").toSeq
      assert(having("if(label = 'low', string(null), ' ')") == having("null"))
      assertRefused(s"Column $name", "Cast")(having("label"))
    }
  }
}

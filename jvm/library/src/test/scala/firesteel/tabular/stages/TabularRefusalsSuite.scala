package firesteel.tabular.stages

import org.apache.spark.sql.functions._

import firesteel.SparkSuite
import firesteel.ml.{TabularClassifier, TabularRegressor}
import firesteel.tabular.RawTables

/** Tables from which nothing, or something wrong, would be learned. */
class TabularRefusalsSuite extends SparkSuite {
  private def classifier = new TabularClassifier().setEnsembleSize(1).setMaxIter(1)
  private def regressor = new TabularRegressor().setEnsembleSize(1).setMaxIter(1)

  private lazy val rows =
    RawTables.of(spark, 40)("id / 8 as size", "'c' || id % 3 as kind", "id % 2 as label")
  private def changed(name: String, value: String) = rows.withColumn(name, expr(value))

  test("a column of another type") {
    assertRefused("Column blob", "binary", "inputCols")(classifier.fit(changed("blob", "X'01'")))
    assertRefused("Column place", "place.field")(classifier.fit(changed("place", "struct(size)")))
    val nested = changed("place", "struct(size, kind as `a.b`)")
    assert(classifier.setInputCols(Array(
      "place.size",
      "place.`a.b`")).fit(nested).transform(nested).count() == 40)
  }

  test("a label that grows with a price is refused, but not a total that grows over time") {
    def inputs(source: String, label: String) = {
      val table = RawTables.of(spark, 200)(s"$source as x", "id % 7 as part", s"$label as label")
      regressor.setMaxIter(0).fit(table).getInputCols.toSeq
    }
    assertRefused("rises or falls exactly", "'x'")(inputs("exp(id / 50)", "id / 50"))
    for (time <- Seq("id", "1800 + 5 * id", "round(1990 + id / 12, 3)"))
      assert(inputs(time, "int(id * id / 150)") == Seq("x", "part"))
  }

  test("a column that is missing or changed at scoring") {
    val model = classifier.fit(changed("pair", "array(size, 1)"))
    def scored(table: org.apache.spark.sql.DataFrame) = model.transform(table).collect()
    assertRefused("'pair'", "'size', 'kind'")(scored(rows))
    assertRefused("'pair'", "3 numbers", "had 2")(scored(changed("pair", "array(1, 2, 3)")))
    assertRefused(
      "Column size",
      "numeric",
      "Cast")(scored(changed("pair", "array(1, 2)").withColumn("size", lit("1"))))
  }

  test("a label that has one class, too many, or gaps") {
    assertRefused("'label'", "only the class 'yes'")(classifier.fit(changed("label", "'yes'")))
    val measured = RawTables.of(spark, 2100)("id as x", "id / 7 as label")
    assertRefused("'label'", "TabularRegressor")(classifier.fit(measured))
    assertRefused("Column label", "TabularClassifier")(regressor.fit(changed("label", "kind")))
    assertRefused("'label'", "0 or a 1")(classifier.fit(changed("label", "array(label, 2)")))
    assertRefused("'label'", "from 1 to 2")(regressor.fit(changed("label", "sequence(0, label)")))
    for (gap <- Seq("null", "double('nan')")) {
      val gappy = changed("label", s"if(size < 1, $gap, label)")
      assertRefused("'label'", "handleInvalid")(classifier.fit(gappy))
      assertRefused("'label'", "handleInvalid")(regressor.fit(gappy))
      assert(regressor.setHandleInvalid("skip").fit(gappy).summary.skippedRows == 8)
    }
  }

  test("a table without rows, or without a column that varies") {
    assertRefused("no rows", "'label'")(classifier.fit(rows.limit(0)))
    assertRefused("no column", "'label'")(classifier.fit(rows.select("label")))
    assertRefused("No column", "same")(classifier.fit(rows.selectExpr("1 as same", "label")))
    assertRefused("'label'", "Take it out")(classifier.setInputCols(Array("label")).fit(rows))
  }

  test("params that would mislead") {
    assertRefused("weightDecay")(regressor.setRegParam(0.01).fit(rows))
    val model = regressor.setQuantileProbabilities(Array(0.1)).fit(rows)
    assertRefused(
      "[0.1]",
      "fit it again")(model.transform(rows, model.quantileProbabilities -> Array(0.2)))
  }

  test("a row that weighs nothing needs no label") {
    val gappy =
      changed("label", "if(size < 1, null, label)").withColumn("w", expr("int(size >= 1)"))
    assert(regressor.setWeightCol("w").fit(gappy).summary.predictions.count() == 32)
  }

  test("a CSV file that was read without its types") {
    val path = newPath()
    rows.write.option("header", "true").csv(path)
    val untyped = spark.read.option("header", "true").csv(path)
    assertRefused("size", "try_cast(", "AS DOUBLE")(classifier.fit(untyped))
    assertRefused("_c0", "try_cast(")(classifier.setLabelCol("_c2").fit(spark.read.csv(path)))
    assert(classifier.setCategoricalCols(Array("size")).fit(untyped).numClasses == 2)
  }

  test("more numbers in a row than all columns together may have") {
    val lists = (1 to 64).map(at => s"array_repeat(float(id * $at), 4096) as list$at")
    val wide = RawTables.of(spark, 300)(lists :+ "id % 2 as label": _*)
    assertRefused("16384 numbers", "inputCols")(classifier.fit(wide))
  }
}

package firesteel.data

import org.apache.spark.ml.functions.{array_to_vector, vector_to_array}
import org.apache.spark.sql.functions._
import org.apache.spark.sql.{Column, DataFrame}

import firesteel.SparkSuite
import firesteel.ml.{NetworkClassificationModel, NetworkRegressor}
import firesteel.nn.{BatchNorm, Linear, Sequential}

/** Fitting and scoring DataFrames with unusual column names, types and contents. */
class DataFramesSuite extends SparkSuite {
  private lazy val data = blobs(25, 15)
    .withColumn("weight", col("label") + 1)
    .withColumn("held", abs(hash(vector_to_array(col("features")))) % 5 === 0)
    .localCheckpoint()

  private def fitted(frame: DataFrame, names: Seq[String]) =
    adam()
      .setMaxIter(1)
      .setFeaturesCol(names(0))
      .setLabelCol(names(1))
      .setWeightCol(names(2))
      .setValidationIndicatorCol(names(3))
      .fit(frame)

  private lazy val expected = fitted(data, data.columns.toSeq)

  test("columns may have any name, be nested, or differ in case") {
    val odd = Seq("my features", "a.b", "back`tick`", "検証 ✓")
    val nested = data.select(struct(col("*")).as("Row.0"))
    val cases = Seq(
      data.toDF(odd: _*) -> odd,
      data -> Seq("FEATURES", "Label", "`weight`", "hELD"),
      nested -> data.columns.toSeq.map(name => s"`row.0`.${name.capitalize}"))
    for ((frame, names) <- cases) {
      val model = fitted(frame, names).setPredictionCol("p.`q` r").setProbabilityCol("вероятность")
      assert(bits(model) == bits(expected))
      val scored = NetworkClassificationModel.load(saved(model)).transform(frame)
      assert(scored.columns === frame.columns ++ Seq("rawPrediction", "вероятность", "p.`q` r"))
      val predictions = scored.collect().map(row => row.getDouble(row.length - 1))
      assert(predictions === column(expected.transform(data), "prediction"))
      assert(model.evaluate(frame).accuracy == expected.evaluate(data).accuracy)
    }
  }

  test("some fields of a nested column can be read after transform") {
    val inner = "named_struct('a', -1, 'b', label, 'c', string(weight))"
    val frame = data.selectExpr(
      "features",
      s"named_struct('x', 7L, 'y', $inner) as outer",
      s"array($inner) as list",
      s"map(1, $inner) as table")
    val fields = Seq("outer.y.b", "outer.y.c", "list.b", "list[0].c", "table[1].b", "inline(list)")
    for (field <- fields) {
      def read(rows: DataFrame) = rows.filter("outer.y.b > 0").selectExpr(field).collect()
      assert(read(expected.transform(frame)) === read(frame), field)
    }
  }

  test("labels and weights may be of every numeric type, for regressors too") {
    def regressor(frame: DataFrame) = {
      val estimator = new NetworkRegressor()
        .setNetwork(Linear(1))
        .setMaxIter(1)
        .setWeightCol("weight")
      bits(estimator.fit(frame))
    }
    val plain = regressor(data)
    for (kind <- Seq("byte", "short", "int", "long", "float", "decimal(38, 10)")) {
      val cast = data
        .withColumn("label", col("label").cast(kind))
        .withColumn("weight", col("weight").cast(kind))
      assert(regressor(cast) == plain)
    }
  }

  test("extra columns of any type, with repeated names too, pass through fit and transform") {
    val extras = Seq(
      "null",
      "x'00ff'",
      "map(1, array(2))",
      "timestamp_ntz'2020-01-01 00:00'",
      "interval 3 days",
      "interval 2 years",
      "1",
      "'again'")
    val frame = data.select(col("*") +: extras.map(expr(_).as("extra")): _*)
    val model = fitted(frame, data.columns.toSeq)
    assert(bits(model) == bits(expected))
    def shown(rows: DataFrame) =
      rows
        .toDF(rows.columns.indices.map("c" + _): _*)
        .select(frame.columns.indices.map(index => col(s"c$index").cast("string")): _*)
        .collect()
    assert(shown(model.transform(frame)) === shown(frame))
  }

  private def changed(change: (Column, Column) => Column) = {
    val values = transform(vector_to_array(col("features")), change)
    data.withColumn("features", array_to_vector(values))
  }

  test("constant and unscaled features, a class with no rows, and one row give Spark's model") {
    val frames = Seq(
      changed((_, _) => lit(7.0)),
      changed((value, index) => value * pow(lit(10), index - 2)),
      data.filter("label != 1"),
      data.limit(1))
    for (frame <- frames) {
      assertClose(
        ours().setMaxIter(2).fit(frame).weights.toArray,
        theirs().setMaxIter(2).fit(frame).weights.toArray,
        1e-7)
      val model = adam()
        .setNetwork(Sequential(Linear(4), BatchNorm(), Linear(3)))
        .setNumWorkers(2)
        .fit(frame)
      assert(column(model.transform(frame), "probability").forall(p => p >= 0 && p <= 1))
      assert(model.numClasses == 3)
      assert(model.summary.objectiveHistory.forall(java.lang.Double.isFinite))
    }
  }
}

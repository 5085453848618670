package firesteel.tabular.stages

import java.nio.file.{Files, Paths}

import org.apache.spark.ml.evaluation.RegressionEvaluator
import org.apache.spark.ml.tuning.{CrossValidator, ParamGridBuilder}
import org.apache.spark.ml.{Pipeline, PipelineModel}
import org.apache.spark.sql.DataFrame
import org.apache.spark.sql.functions._
import org.apache.spark.sql.streaming.Trigger

import firesteel.SparkSuite
import firesteel.ml.{TabularClassificationModel, TabularClassifier, TabularRegressor}
import firesteel.tabular.RawTables

/** The tabular stages among Spark's own. */
class TabularSuite extends SparkSuite {
  private def classifier = new TabularClassifier().setEnsembleSize(2).setMaxIter(3)
  private def regressor = new TabularRegressor().setEnsembleSize(2).setMaxIter(3)

  private lazy val numbered = RawTables.mixed(spark, 400).localCheckpoint()
  private lazy val graded = RawTables.classified(spark, 400).localCheckpoint()
  private lazy val model = classifier.fit(graded)

  private def shares(rows: DataFrame) = column(model.transform(rows), "probability").toSeq

  test("the outputs agree with each other, with the schema and with the summary") {
    assert(model.labels.toSeq == Seq("high", "low", "middle"))
    val scored = model.transform(graded)
    def types(schema: org.apache.spark.sql.types.StructType) =
      schema.map(field => field.name -> field.dataType)
    assert(types(scored.schema) == types(classifier.transformSchema(graded.schema)))
    val rows = scored.select("probability", "prediction", "predictedLabel", "label").collect()
    for (row <- rows) {
      val likeliest = row.getAs[org.apache.spark.ml.linalg.Vector](0).argmax
      assert(row.getDouble(1) == likeliest && row.get(2) == model.labels(likeliest))
    }
    assert(model.summary.accuracy == rows.count(row => row.get(2) == row.get(3)) / 400.0)
    assert(model.summary.history.count() == 3)
  }

  test("a predicted label has the label's type, and numbers are ordered as numbers") {
    for ((kind, expected) <- Seq("int" -> Seq(-1, 2, 10), "double" -> Seq(-1.0, 2.0, 10.0))) {
      val label = s"cast(element_at(array(10, -1, 2), int(id % 3) + 1) as $kind) as label"
      val rows = RawTables.of(spark, 30)("id % 3 as x", label)
      val fitted = classifier.setMaxIter(40).fit(rows)
      assert(fitted.labels.toSeq.map(_.toString) == expected.map(_.toString))
      assert(fitted.transform(rows).filter("predictedLabel = label").count() == 30)
      assert(
        fitted.transform(rows).schema("predictedLabel").dataType == rows.schema("label").dataType)
    }
  }

  test("statistics do not depend on the partitions or on the order of the rows") {
    def layout(rows: DataFrame) = regressor.setMaxIter(0).fit(rows).layoutJson
    val many = RawTables.mixed(spark, 6000, 1)
    assert(layout(many.repartition(5).sortWithinPartitions(desc("age"))) == layout(many))
  }

  test("other partitions give the same model") {
    val again = classifier.fit(RawTables.classified(spark, 400, partitions = 5))
    assert(column(again.transform(graded), "probability").toSeq == shares(graded))
  }

  test("a large step size or decay does not make the weights grow") {
    val fitted = regressor.setMaxIter(10).setStepSize(0.005).setWeightDecay(1).fit(numbered)
    assert(fitted.summary.objectiveHistory.tail.forall(_ < 10))
  }

  test("many numbers have smaller embeddings") {
    def weightsEach(count: Int) = {
      val columns = (1 to count).map(at => s"id * $at % 131 as x$at") :+ "id as label"
      val fitted = regressor.setMaxIter(0).fit(RawTables.of(spark, 40)(columns: _*))
      fitted.learned.weights.length / count
    }
    assert(weightsEach(130) < weightsEach(10) / 4)
  }

  test("columns are found by name, in any order and any numeric type") {
    val changed = graded
      .select(graded.columns.reverse.tail.toSeq.map(name => col(s"`$name`")): _*)
      .withColumn("weight", col("weight").cast("double"))
      .withColumnRenamed("age", "AGE")
      .withColumn("extra", map(lit(1), lit(2)))
    assert(shares(changed) == shares(graded))
  }

  test("null is NaN, new categories share a slot, and any number gives probabilities") {
    def having(name: String, value: String) = shares(graded.limit(5).withColumn(name, expr(value)))
    assert(having("weight", "double('nan')") == having("weight", "null"))
    assert(having("home.town", "'Oslo'") == having("home.town", "'Bern'"))
    assert(having("colour", "'red'") != having("colour", "'blue'"))
    assert(having("age", "double('inf')") == having("age", "1e300d"))
    assertClose(Array(having("age", "-1e300d").sum), Array(5.0), 1e-9)
  }

  test("a pipeline saves and loads, before and after its fit") {
    val pipeline = new Pipeline().setStages(Array(classifier.setCategoricalCols(Array("member"))))
    val loaded = PipelineModel.load(saved(Pipeline.load(saved(pipeline)).fit(graded)))
    assert(column(loaded.transform(graded), "probability").toSeq == shares(graded))
  }

  test("a damaged layout is refused") {
    val path = saved(model)
    val file = Paths.get(path, "table.json")
    Files.deleteIfExists(file.resolveSibling(".table.json.crc"))
    Files.writeString(file, Files.readString(file).replace("red", "rot"))
    assertRefused("table.json")(TabularClassificationModel.load(path))
  }

  test("a fit that was killed resumes to the same bits") {
    val path = newPath()
    val killed = new IllegalStateException("killed")
    val dying =
      classifier.setCheckpointPath(path).addListener(report => if (report.epoch == 2) throw killed)
    assert(intercept[IllegalStateException](dying.fit(graded)) eq killed)
    val epochs = Seq.newBuilder[Int]
    val resumed = classifier.setCheckpointPath(path).addListener(epochs += _.epoch).fit(graded)
    assert(column(resumed.transform(graded), "probability").toSeq == shares(graded))
    assert(!epochs.result().contains(1))
    val recoloured = graded.withColumn("colour", col("colour") === "red")
    assertRefused(path.takeRight(20))(classifier.setCheckpointPath(path).fit(recoloured))
  }

  test("the user's validation rows judge the whole ensemble") {
    val flagged = numbered.withColumn("held", col("age") % 10 < 3)
    val fitted = regressor.setValidationIndicatorCol("held").fit(flagged)
    val best = column(fitted.summary.history, "validationMetric")(fitted.summary.bestEpoch - 1)
    assertClose(
      Array(best),
      Array(fitted.evaluate(flagged.filter("held")).rootMeanSquaredError),
      1e-5)
    assert(!fitted.getInputCols.contains("held"))
  }

  test("a stream scores as a batch does") {
    val (source, sink) = (newPath(), newPath())
    graded.coalesce(1).write.parquet(source)
    model
      .transform(spark.readStream.schema(graded.schema).parquet(source))
      .writeStream
      .trigger(Trigger.AvailableNow())
      .option("checkpointLocation", newPath())
      .start(sink)
      .awaitTermination()
    assert(column(spark.read.parquet(sink), "probability").toSeq == shares(graded))
  }

  test("CrossValidator tunes it") {
    val estimator = regressor
    val grid = new ParamGridBuilder().addGrid(estimator.maxIter, Array(0, 4)).build()
    val tuner = new CrossValidator().setEstimator(estimator).setEstimatorParamMaps(grid)
    val tuned = tuner.setEvaluator(new RegressionEvaluator).setNumFolds(2).fit(numbered)
    assert(tuned.avgMetrics(1) < tuned.avgMetrics(0) / 2)
  }
}

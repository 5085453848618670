package firesteel.pretrained.stages

import scala.util.Random

import org.apache.spark.ml.evaluation.RegressionEvaluator
import org.apache.spark.ml.{Pipeline, PipelineModel}
import org.apache.spark.sql.DataFrame
import org.apache.spark.sql.functions.{col, lit}

import firesteel.ml.{TextClassificationModel, TextRegressionModel, TextRegressor}
import firesteel.nn.{IdTensor, Network}
import firesteel.pretrained.PublishedSuite

class TextRegressorSuite extends PublishedSuite {

  /** The label counts the times that a text of six words says "dress". */
  private def counted(count: Int): DataFrame = {
    val random = new Random(count)
    val rows = Seq.fill(count) {
      val times = random.nextInt(7)
      (random.shuffle(Seq.fill(times)("dress").padTo(6, "word")).mkString(" "), times)
    }
    spark.createDataFrame(rows).toDF("text", "label").coalesce(1)
  }

  private def predicted(model: org.apache.spark.ml.Transformer, rows: DataFrame): Array[Double] =
    column(model.transform(rows), "prediction")

  test("with a frozen backbone, it solves the normal equations of a ridge regression") {
    val rows = counted(50).withColumn("label", col("label") * 30.0 + 7)
    // MPNet's head has a tanh, which the regression must see too.
    val stage = new TextRegressor().setBaseModel(tiny("mpnet")).setFrozen(Array("backbone"))
    val model = stage.setPrecision("double").setTol(0).fit(rows)
    val spec = model.spec.copy(emitted = Seq("backbone"))
    val ids = rows.collect().toSeq.map(row => model.modelSpec.tokens(row.getString(0)))
    val embedded = using(Network.started(spec.start())(_.loadValues(model.learned))) {
      _.forward(IdTensor.bags(ids: _*)).toDense.values.grouped(24).toVector
    }
    val means = Array.tabulate(24)(at => embedded.map(_(at)).sum / 50)
    val centred = embedded.map(row => Array.tabulate(24)(at => row(at) - means(at)))
    val deviation = math.sqrt(centred.flatMap(_.toSeq).map(value => value * value).sum / (50 * 24))
    val features = centred.map(_.map(value => 4 * math.tanh(value / deviation / 4)) :+ 1.0)
    val (labels, predictions) = (column(rows, "label"), predicted(model, rows))
    // At the optimum, each weight is its feature's product with the residuals, over the penalty.
    val weights = Array.tabulate(25) { at =>
      labels.indices.map(row => features(row)(at) * (labels(row) - predictions(row))).sum / 24
    }
    val expected =
      features.map(row => labels.sum / 50 + row.indices.map(at => row(at) * weights(at)).sum)
    assertClose(predictions, expected.toArray, 1e-4)
  }

  test("the unit and the origin of the labels change nothing else") {
    val stage =
      new TextRegressor().setBaseModel(tiny("distilbert")).setValidationIndicatorCol("held")
    val rows =
      counted(96).withColumn("held", lit(false)).union(counted(20).withColumn("held", lit(true)))
    val plain = stage.fit(rows)
    assert(plain.evaluate(counted(30)).r2 > 0.8)
    for ((unit, origin) <- Seq(1e-60 -> 0.0, 1e3 -> 1.7e12, -1e60 -> 0.0)) {
      val moved = rows.withColumn("label", col("label") * unit + origin)
      val model = stage.fit(moved)
      assertClose(
        predicted(model, rows).map(value => (value - origin) / unit),
        predicted(plain, rows),
        1e-3)
      val best = model.summary.history.filter(col("epoch") === model.summary.bestEpoch)
      val held = model.evaluate(moved.filter("held"))
      assertClose(column(best, "validationMetric"), Array(held.rootMeanSquaredError), 1e-4)
      assertClose(column(best, "validationLoss"), Array(held.meanSquaredError), 1e-4)
    }
  }

  test("it reads pairs and weights, and survives a pipeline's save and savePretrained") {
    val rows = counted(60).selectExpr(
      "'on' as text",
      "text as answer",
      "label * 5 + 100 as label",
      "1 + label as weight")
    // A random model embeds these pairs so alike that dropout or large steps would drown their
    // differences.
    val base = tinyWithoutDropout("bert")
    val stage = new TextRegressor().setBaseModel(base).setPairCol("answer").setWeightCol("weight")
    stage.setStepSize(1e-4)
    val fitted = Pipeline.load(saved(new Pipeline().setStages(Array(stage)))).fit(rows)
    val (model, path) = (fitted.stages.head.asInstanceOf[TextRegressionModel], newPath())
    val evaluator = new RegressionEvaluator().setWeightCol("weight")
    assertClose(
      Array(model.summary.rootMeanSquaredError),
      Array(evaluator.evaluate(model.transform(rows))),
      1e-9)
    assert(model.summary.r2 > 0.5 && model.getMaxIter == 3)
    assert(predicted(PipelineModel.load(saved(fitted)), rows).sameElements(predicted(model, rows)))
    model.savePretrained(path)
    val exported = Seq(
      TextRegressionModel.pretrained(path).setPairCol("answer"),
      TextClassificationModel.pretrained(path).setPairCol("answer").setPrecision("float"))
    for (other <- exported) assertClose(predicted(other, rows), predicted(model, rows), 1e-5)
    val untrained = stage.setMaxIter(0).fit(rows).summary
    assert(untrained.r2 < model.summary.r2)
    assertClose(untrained.objectiveHistory, Array(untrained.meanSquaredError), 1e-4)
  }

  test("labels that are missing or no numbers are refused, or skipped, and a constant is learned") {
    val stage = new TextRegressor().setBaseModel(tiny("bert")).setMaxIter(1)
    assertRefused(
      "numeric",
      "TextClassifier")(stage.fit(counted(9).withColumn("label", col("text"))))
    assertRefused("no rows with a label")(stage.fit(counted(9).limit(0)))
    assertRefused("overflows")(stage.fit(counted(9).withColumn("label", col("label") * 1e200)))
    assertRefused("regression as its problem_type")(
      TextRegressionModel.pretrained(stage.getBaseModel))
    val gappy = counted(9).withColumn("label", lit(1e-9))
      .union(spark.sql("values ('word', null), ('word', double('inf')), (null, 1e-9d)"))
    assertRefused("Labels MUST NOT be Null")(stage.fit(gappy.filter("label is null or label < 1")))
    val model = stage.setHandleInvalid("skip").fit(gappy)
    assert(model.summary.skippedRows == 3 && model.summary.numInstances == 9)
    assert(predicted(model, counted(5)).forall(_ == 1e-9))
    assert(model.transform(gappy).filter("prediction is null").count() == 1)
  }
}

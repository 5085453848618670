package firesteel.ml.persistence

import java.io.File
import java.nio.file.{Files, Paths}

import org.apache.commons.io.FileUtils
import org.apache.spark.ml.feature.{StringIndexer, VectorAssembler}
import org.apache.spark.ml.util.{MLReadable, MLWritable}
import org.apache.spark.ml.{Estimator, Transformer}
import org.apache.spark.sql.DataFrame
import org.apache.spark.sql.functions.{col, expr}

import firesteel.tabular.RawTables.noise
import firesteel.ml.{
  NetworkClassificationModel,
  NetworkClassifier,
  NetworkRegressionModel,
  NetworkRegressor,
  TabularClassificationModel,
  TabularClassifier,
  TabularRegressionModel,
  TabularRegressor,
  TextClassificationModel,
  TextClassifier,
  TextEmbedder,
  TextEmbedderTuner,
  TextRegressionModel,
  TextRegressor
}
import firesteel.nn.{Flatten, Linear, Loss, Sequential}
import firesteel.pretrained.RecordedSettings
import firesteel.tabular.RawTables

/** What format 3 added, as it was saved. Its files are never written again. */
class Format3Suite extends RecordedSettings {
  private val folder = Release.folder(3)

  /** Its first rows lie beyond the others' ranges. */
  private lazy val visits: DataFrame = {
    val rows = RawTables.of(spark, 404, 1)(
      "id",
      "concat('P', id % 100) as person",
      "date_add(date'2024-01-01', 404 - int(id)) as day",
      s"concat('It is ', if(${noise(1)} < 0.5, 'good', 'bad'), ', no. ', id) as note",
      "concat('s', id % 5) as shop",
      s"${noise(2)} as x",
      s"exp(2 * ${noise(2)} - id / 200 + pmod(xxhash64(id % 100), 9) / 9) as label")
    val indexed =
      new StringIndexer().setInputCol("shop").setOutputCol("index").fit(rows).transform(rows)
    new VectorAssembler().setInputCols(Array(
      "x",
      "index")).setOutputCol("features").transform(indexed)
  }

  /** Each shop has a trend of its own. Its first rows lie in the future. */
  private def shops = RawTables.of(spark, 1400, 1)(
    "id",
    "concat('s', id % 4) as shop",
    "date_add(date'2024-01-01', 350 - int(id / 4)) as day",
    s"100 + (id % 4 - 1) * id / 20 + 3 * ${noise(1)} as label")

  private def past = visits.filter("id >= 4")
  private def priced = visits.selectExpr("array(x * 3000) as features", "label * 4e5 as label")

  private def ofVisits = new TabularRegressor()
    .setInputCols(Array("person", "day", "note", "features"))
    .setGroupCol("person")
    .setLoss("absoluteError")
    .setQuantileProbabilities(Array(0.1, 0.9))
    .setEnsembleSize(1)
    .setSchedule("constant")
    .setWarmupFraction(0)
    .setMaxIter(3)

  private def ofPrices =
    new NetworkRegressor().setNetwork(Linear(1)).setBatchSize(32).setMaxIter(3)

  private def published(model: String, changes: (String, String)*) =
    stageOf(model, having(model, changes: _*))

  private def unnamed(model: Transformer) =
    model.set(model.getParam("predictedLabelCol"), "")

  private class Saved(val reader: MLReadable[_ <: Transformer], val rows: () => DataFrame)(
      model: => Transformer) {
    def made: Transformer = model
  }

  private val stages = Seq(
    "visits" -> new Saved(TabularRegressionModel, () => visits)(ofVisits.fit(past)),
    "grades" -> new Saved(
      TabularClassificationModel,
      () => visits.withColumn("shop", expr("upper(shop)")))(
      unnamed(new TabularClassifier().setInputCols(Array(
        "shop",
        "x")).setEnsembleSize(1).setMaxIter(2)
        .fit(past.withColumn("label", expr("1 + 2 * int(x * 3)"))))),
    "shops" -> new Saved(TabularRegressionModel, () => shops.filter("id % 61 = 0"))(
      new TabularRegressor().setInputCols(Array("shop", "day")).setEnsembleSize(1).setMaxIter(2)
        .setQuantileProbabilities(Array(0.1, 0.9)).fit(shops.filter("id >= 244"))),
    "custom-loss" -> new Saved(NetworkRegressionModel, () => priced)(
      ofPrices.setCustomLoss(Format3Suite.ScaledSquares(1e-6)).fit(priced)),
    "prices" -> new Saved(NetworkRegressionModel, () => priced)(ofPrices.fit(priced)),
    "photos" -> new Saved(NetworkClassificationModel, () => pictureRows())(
      new NetworkClassifier().setNetwork(Sequential(Flatten(), Linear(2))).setFeaturesCol("content")
        .setResize("crop").setInputShape(Array(3, 2, 2)).setMaxIter(1).fit(pictureRows().withColumn(
          "label",
          col("id") % 2))),
    "reranker" -> new Saved(TextClassificationModel, () => pairs)(unnamed(
      published(
        "reranker",
        "config_sentence_transformers.json:default_prompt_name" -> "\"query\""))),
    "regression" -> new Saved(TextClassificationModel, () => pairs)(published("regression")),
    "left-cutting" -> new Saved(TextEmbedder, () => pairs)(
      published("mean", "tokenizer_config.json:truncation_side" -> "\"left\"").asInstanceOf[
        TextEmbedder].setMaxLength(5)),
    "rated" -> new Saved(TextRegressionModel, () => pairs)(
      new TextRegressor().setBaseModel(written("mean").toString).setMaxIter(1)
        .fit(pairs.withColumn("label", expr("1000 + 30 * length(text)")))),
    "tuned" -> new Saved(TextEmbedder, () => pairs)(
      new TextEmbedderTuner().setBaseModel(written(
        "mean").toString).setPairCol("next").setMaxIter(1)
        .fit(pairs)),
    "numbered" -> new Saved(TextClassificationModel, () => pairs)(unnamed(
      new TextClassifier().setBaseModel(written("mean").toString).setFrozen(Array("backbone"))
        .fit(pairs.withColumn("label", expr("1 + 2 * (length(text) % 2)"))))))

  private val checkpoints = Seq[(String, String => Estimator[_ <: Transformer], () => DataFrame)](
    ("visits", ofVisits.setCheckpointPath(_), () => past),
    ("prices", ofPrices.setCheckpointPath(_), () => priced))

  private def assertRecorded(name: String, model: Transformer, tolerance: Double) = {
    val recorded = Files.readString(Paths.get(folder, s"$name.txt")).split('\n').map(_.toDouble)
    assertClose(Release.outputs(model, stages.toMap.apply(name).rows()), recorded, tolerance)
  }

  for ((name, stage) <- stages) test(s"the model '$name' opens, and predicts as it did") {
    assertRecorded(name, stage.reader.load(s"$folder/$name"), 1e-5)
  }

  for ((name, estimator, rows) <- checkpoints) test(s"the checkpoint of '$name' resumes") {
    val path = newPath()
    FileUtils.copyDirectory(new File(folder, s"$name-checkpoint"), new File(path))
    var model: Transformer = null
    val lines = logged("firesteel.train") { model = estimator(path).fit(rows()) }
    assert(lines.exists(_.contains("resuming at 2.00 of 3")))
    assertRecorded(name, model, 0.02)
  }

  test("a model opens with its custom loss") {
    val loaded = NetworkRegressionModel.load(s"$folder/custom-loss")
    assert(loaded.getCustomLoss == Format3Suite.ScaledSquares(1e-6))
  }

  test("an estimator opens with the params of format 3") {
    val loaded = TabularRegressor.load(s"$folder/TabularRegressor")
    assert(loaded.getGroupCol == "person" && loaded.getValidationSplit == "auto")
  }

  def write(target: String): Unit = {
    beforeAll()
    for ((name, stage) <- stages) {
      val model = stage.made
      // It would name a temporary folder.
      if (model.hasParam("baseModel")) model.clear(model.getParam("baseModel"))
      // With `auto`, the outputs would depend on the CPU.
      val precision = model.getParam("precision")
      if (model.getOrDefault(precision) == "auto") model.set(precision, "float")
      model.asInstanceOf[MLWritable].save(s"$target/$name")
      val text = Release.outputs(model, stage.rows()).mkString("", "\n", "\n")
      Files.writeString(Paths.get(target, s"$name.txt"), text)
    }
    for ((name, estimator, rows) <- checkpoints) {
      val stage = estimator(s"$target/$name-checkpoint")
      stage.set(stage.getParam("maxIter"), 2).fit(rows())
    }
    ofVisits.save(s"$target/TabularRegressor")
  }
}

object Format3Suite {

  /** A saved model names this class, so it must keep its name and its package. */
  final case class ScaledSquares(scale: Double) extends Loss {
    override def value(output: Array[Double], target: Array[Double]): Double =
      scale * math.pow(output(0) - target(0), 2)

    override def gradient(output: Array[Double], target: Array[Double]): Array[Double] =
      Array(2 * scale * (output(0) - target(0)))
  }
}

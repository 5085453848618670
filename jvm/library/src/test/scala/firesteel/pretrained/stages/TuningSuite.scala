package firesteel.pretrained.stages

import java.awt.Color
import java.awt.image.BufferedImage
import java.io.ByteArrayOutputStream
import javax.imageio.ImageIO

import scala.util.Random

import org.apache.spark.ml.evaluation.MulticlassClassificationEvaluator
import org.apache.spark.ml.linalg.Vector
import org.apache.spark.sql.DataFrame
import org.apache.spark.sql.functions.{array, col, udf}

import firesteel.ml.{
  ImageClassificationModel,
  ImageClassifier,
  ImageEmbedder,
  TextClassificationModel,
  TextClassifier,
  TextEmbedder
}
import firesteel.nn._
import firesteel.pretrained.{PublishedSuite, TinyModels}

class TuningSuite extends PublishedSuite {
  private val topics = Seq("dress", "review", "word")

  private def reviews(count: Int = 60): DataFrame = {
    val random = new Random(count)
    val rows = Seq.tabulate(count) { row =>
      val noise = Seq.fill(random.nextInt(4))(Seq("and", "on", "it")(random.nextInt(3)))
      (random.shuffle(noise ++ Seq.fill(3)(topics(row % 3))).mkString(" "), topics(row % 3))
    }
    spark.createDataFrame(rows).toDF("text", "label").coalesce(1)
  }

  private lazy val swatches: DataFrame = {
    val random = new Random(1)
    val files = Seq.tabulate(24) { row =>
      val image = new BufferedImage(20, 24, BufferedImage.TYPE_INT_RGB)
      val colour = if (row % 2 == 0) Color.RED else Color.BLUE
      for (x <- 0 until 20; y <- 0 until 24)
        image.setRGB(x, y, colour.getRGB ^ random.nextInt() & 0x3f3f3f)
      val file = new ByteArrayOutputStream
      ImageIO.write(image, "png", file)
      file.toByteArray
    }
    pictureRows(files).withColumn("label", col("id") % 2 === 0)
  }

  private def rightShare(scored: DataFrame) =
    scored.filter("predictedLabel = label").count().toDouble / scored.count()

  for (kind <- Seq("mpnet", "distilbert")) {
    test(s"$kind learns string labels, and survives save and savePretrained") {
      val model = new TextClassifier().setBaseModel(tiny(kind)).setMaxLength(30).fit(reviews())
      assert(
        model.labels.toSeq == topics && model.getMaxIter == 3 && model.summary.history.count() == 3)
      assert(model.getStepSize == 2 * 0.025 / 24, "twice the usual, for so few texts")
      assert(rightShare(model.transform(reviews(30))) > 0.9 && model.summary.accuracy > 0.9)
      val published = newPath()
      model.savePretrained(published)
      for (other <- Seq(
          TextClassificationModel.load(saved(model)),
          TextClassificationModel.pretrained(published).setPrecision("float"))) {
        assert(
          other.transform(reviews()).collect().toSeq == model.transform(reviews()).collect().toSeq)
      }
      assertRefused("already exists")(model.savePretrained(published))
    }
  }

  test("a fine-tuner shows no default step size, and its model shows the one that was used") {
    val stage = new TextClassifier().setBaseModel(tiny("bert")).setMaxIter(0)
    val ofFormat2 = TextClassifier.load("tests/fixtures/format-2/TextClassifier")
    for (tuner <- Seq(stage.setSolver("adam"), TextClassifier.load(saved(stage)), ofFormat2)) {
      assert(!tuner.isDefined(tuner.stepSize))
    }
    assert(stage.setSolver("sgd").fit(reviews()).getStepSize == 0.03)
    assert(!stage.isDefined(stage.stepSize))
  }

  test("numeric classes predict themselves, after savePretrained too, and fractions are refused") {
    val rows = reviews().selectExpr(
      "text",
      "int(array_position(array('dress', 'review', 'word'), label)) as label")
    val base = TinyModels.write("mpnet", java.nio.file.Files.createTempDirectory(scratch, "base"))
    val stage = new TextClassifier().setBaseModel(base.toString).setFrozen(Array("backbone"))
    val (model, path) = (stage.setClassWeights(Array(1, 1, 1, 2)).fit(rows), newPath())
    model.savePretrained(path)
    for (fitted <- Seq(model, TextClassificationModel.pretrained(path))) {
      val scored = fitted.transform(rows)
      assert(fitted.labels.toSeq == Seq(0, 1, 2, 3) && rightShare(scored) > 0.6)
      assert(new MulticlassClassificationEvaluator().setMetricName(
        "accuracy").evaluate(scored) == rightShare(scored))
    }
    assertRefused("0.23", "whole numbers")(stage.fit(rows.withColumn("label", col("label") * 0.23)))
  }

  test("a frozen backbone runs once, and its head does what the regression did") {
    val reads = spark.sparkContext.longAccumulator
    val counted = udf((text: String) => { reads.add(1L); text }).asNondeterministic()
    val rows = reviews().repartition(2).withColumn("text", counted(col("text")))
    for (kind <- Seq("bert", "distilbert")) {
      val base = tiny(kind)
      reads.reset()
      val model = new TextClassifier().setBaseModel(base).setFrozen(Array(
        "backbone")).setRegParam(0).setMaxIter(3).fit(rows)
      assert(reads.sum == 60 && model.getSolver == "l-bfgs")
      val scored = model.transform(reviews()).collect()
      val losses = scored.map(row =>
        -math.log(row.getAs[Vector]("probability")(topics.indexOf(row.getAs[String]("label")))))
      assertClose(Array(losses.sum / 60), model.summary.objectiveHistory.takeRight(1), 1e-3)
      val kept = TextEmbedder.pretrained(base).learned.weights
      assert(model.learned.weights.slice(0, kept.length).toDoubles.sameElements(kept.toDoubles))
    }
  }

  test("images are cropped and mirrored by the seed, and batch norms keep their moments") {
    for (kind <- Seq("timm resnet18", "dinov2")) {
      val stage = new ImageClassifier().setBaseModel(tiny(kind)).setMaxIter(1).setBatchSize(8)
      val model = stage.fit(swatches)
      assert(model.labels.toSeq == Seq(false, true) && rightShare(model.transform(swatches)) == 1)
      val raw = column(model.transform(swatches), "rawPrediction")
      assert(raw(0) == -raw(1) && raw(1) > 0)
      assert(model.learned.state.sameElements(
        ImageEmbedder.pretrained(stage.getBaseModel).learned.state))
      def weights = stage.fit(swatches).learned.weights.toDoubles.toSeq
      assert(weights == model.learned.weights.toDoubles.toSeq)
      stage.setAugment(false)
      assert(weights != model.learned.weights.toDoubles.toSeq)
      val published = newPath()
      model.savePretrained(published)
      assert(column(
        ImageClassificationModel.pretrained(published).setPrecision("float").transform(swatches),
        "rawPrediction").sameElements(raw))
    }
  }

  test("fine-tuning supports pairs, several labels, validation, frozen parts and checkpoints") {
    val flags = array(topics.take(2).map(topic => (col("label") === topic).cast("int")): _*)
    val rows = reviews().selectExpr(
      "'on' as text",
      "text as answer",
      "label",
      "length(text) % 4 = 0 as held").withColumn("label", flags)
    val stage = new TextClassifier().setBaseModel(tiny(
      "bert")).setPairCol("answer").setValidationIndicatorCol("held")
    stage.setFrozen(Array("backbone.embeddings", "backbone.layers.0")).setCheckpointPath(newPath())
    val model = stage.fit(rows)
    assert(rightShare(model.transform(rows)) > 0.9)
    assert(model.learned.tables.head.toDoubles.sameElements(TextEmbedder.pretrained(
      stage.getBaseModel).learned.tables.head.toDoubles))
    // The published weights are read only when they are needed, which they are not to resume.
    java.nio.file.Files.delete(java.nio.file.Paths.get(stage.getBaseModel, "model.safetensors"))
    assert(TextClassifier.load(saved(stage)).fit(
      rows).learned.weights.toDoubles.sameElements(model.learned.weights.toDoubles))
  }

  test("a user-defined network learns from sequences of ids, and skips one that is too long") {
    val rows = spark.range(
      1,
      90).selectExpr("array_repeat(id % 3, cast(id % 9 + 1 as int)) as features", "id % 3 as label")
    val layers = Sequential(
      Embedding(3, 4),
      PositionEmbedding(8),
      MultiheadAttention(2),
      MeanOverSteps(),
      Linear(3))
    val stage = adam().setNetwork(layers).setMaxIter(8)
    assertRefused("9 ids", "up to 8 steps")(stage.fit(rows))
    val model = stage.setHandleInvalid("skip").fit(rows)
    assert(model.summary.skippedRows == 10 && model.summary.accuracy > 0.9)
    val steps = model.setOutputLayer("1").setOutputCol("steps").transform(rows)
    assert(steps.filter("size(steps) = size(features) and size(steps[0]) = 4").count() == 79)
  }

  test("rows and settings that cannot train are refused, or skipped") {
    val stage = new TextClassifier().setMaxIter(0)
    assertRefused("Set baseModel")(stage.fit(reviews()))
    stage.setBaseModel(tiny("bert"))
    assertRefused("only the class 'word'")(stage.fit(reviews().filter("label = 'word'")))
    val gappy = reviews().union(spark.sql("select null, 'word'"))
    assertRefused("input is null", "handleInvalid")(stage.fit(gappy))
    val model = stage.setHandleInvalid("skip").fit(gappy)
    assert(model.summary.skippedRows == 1 && model.summary.accuracy > 0.9)
    assert(model.transform(gappy).filter("prediction is null and probability is null").count() == 1)
    assertRefused(
      "no layer 'backbone.encoder'",
      "backbone.layers")(stage.setFrozen(Array("backbone.encoder")).fit(gappy))
  }
}

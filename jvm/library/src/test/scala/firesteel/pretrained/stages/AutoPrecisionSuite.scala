package firesteel.pretrained.stages

import org.apache.spark.ml.Transformer
import org.apache.spark.ml.param.{ParamMap, Params}
import org.apache.spark.sql.DataFrame

import firesteel.Jvm
import firesteel.bridge.Native
import firesteel.ml._
import firesteel.ml.operator.Plans
import firesteel.ml.persistence.Release
import firesteel.nn.{Engine, Linear, Precision, Shape}
import firesteel.pretrained.{PublishedSuite, TinyModels}
import firesteel.task.NetworkSpec

/** The precision `auto`. These tests hold on CPUs with and without bfloat16. */
class AutoPrecisionSuite extends PublishedSuite {
  private lazy val chosen = if (Native.api.prefersBfloat16()) "bfloat16" else "float"

  private def precisionOf(stage: Params) = stage.getOrDefault(stage.getParam("precision"))

  private def embedded(stage: Transformer, rows: DataFrame, precision: String) =
    embeddings(stage.transform(rows, ParamMap(stage.getParam("precision") -> precision)))

  test("it is the default of published models, and gives the bits of what it chose") {
    val cases = Seq[(Transformer, DataFrame)](
      TextEmbedder.pretrained(tiny("mpnet")) -> textRows(),
      ImageEmbedder.pretrained(tiny("vit")) -> pictureRows(),
      ImageEmbedder.pretrained(tiny("resnet")) -> pictureRows())
    for ((stage, rows) <- cases) {
      assert(precisionOf(stage) == "auto")
      val found = embeddings(stage.transform(rows))
      assert(found.map(_.toSeq) == embedded(stage, rows, chosen).map(_.toSeq))
      val exact = embedded(stage, rows, "float")
      assert(found.zip(exact).map(pair => cosine(pair._1, pair._2)).min > 0.9995)
      assert((found.map(_.toSeq) == exact.map(_.toSeq)) == (chosen == "float"))
    }
    assert(TextClassificationModel.pretrained(tiny("bert")).getPrecision == "auto")
    assert(ImageClassificationModel.pretrained(tiny("vit")).getPrecision == "auto")
  }

  test("the plan, its metrics, describe and the log say what was chosen") {
    val embedder = TextEmbedder.pretrained(tiny("bert"))
    val scored = embedder.transform(textRows(TinyModels.texts.take(3)))
    assert(scored.queryExecution.executedPlan.toString.contains(s"precision=auto: $chosen"))
    assert(logged("firesteel.ml")(scored.collect()) == List(s"INFO precision auto chose $chosen"))
    val metrics = Plans.operators(scored).head.metrics
    assert(metrics(s"${chosen}Rows").value == 3)
    assert(metrics("bfloat16Rows").value + metrics("floatRows").value == 3)
    assert(embedder.describe.contains(s" in $chosen:"))
    val exact = embedder.setPrecision("float").transform(textRows())
    assert(exact.queryExecution.executedPlan.toString.contains("precision=float"))
  }

  test("it is float, with no warning, on a CPU without bfloat16 and on another engine") {
    val classpath = Jvm.jar +: Jvm.testJar +: Jvm.otherJars
    val capped = Map("FIRESTEEL_MAX_ISA" -> "portable")
    val output = Jvm.run(classpath, capped, "firesteel.pretrained.stages.AutoProbe")._2
    assert(output.contains("runs in float") && !output.contains("bfloat16"), output)
    assert(AutoProbe.spec.copy(engine = Engine.Mkl).localPrecision == Precision.Float)
  }

  test("it is float for MobileNetV3 and DINOv2, which lose too much in bfloat16") {
    for (kind <- Seq("timm mobilenetv3_small_050", "dinov2")) {
      val stage = ImageEmbedder.pretrained(tiny(kind))
      val scored = stage.transform(pictureRows())
      assert(scored.queryExecution.executedPlan.toString.contains("precision=auto: float"))
      val exact = embedded(stage, pictureRows(), "float")
      assert(embeddings(scored).map(_.toSeq) == exact.map(_.toSeq))
    }
  }

  test("it is float for image classifiers, whose predictions bfloat16 would change") {
    for (kind <- Seq("timm resnet18", "vit")) {
      val model = ImageClassificationModel.pretrained(tiny(kind))
      def logits = column(model.transform(pictureRows()), "rawPrediction").toSeq
      val byDefault = logits
      model.setPrecision("float")
      assert(byDefault == logits)
    }
  }

  test("it is float for a text classifier with more than two classes") {
    val scored = TextClassificationModel.pretrained(tiny("bert")).transform(textRows())
    assert(scored.queryExecution.executedPlan.toString.contains("precision=auto: float"))
  }

  test("a saved stage keeps its precision, which was float in formats 1 and 2") {
    val stage = TextEmbedder.pretrained(tiny("bert"))
    assert(TextEmbedder.load(saved(stage)).getPrecision == "auto")
    val folder = Release.folder(2)
    val old = Seq[Params](
      NetworkClassificationModel.load(s"${Release.folder(1)}/NetworkClassificationModel"),
      TextEmbedder.load(saved(TextEmbedder.load(s"$folder/TextEmbedder"))),
      ImageEmbedder.load(s"$folder/ImageEmbedder"),
      TextClassificationModel.load(s"$folder/TextClassificationModel"),
      ImageClassificationModel.load(s"$folder/ImageClassificationModel"))
    for (each <- old) assert(precisionOf(each.copy(ParamMap.empty)) == "float")
  }

  test("training refuses it, and a fine-tuned model scores in float until it is given auto") {
    assertRefused("'float'")(new TextClassifier().setPrecision("auto"))
    assertRefused("'float'")(new MultilayerPerceptronClassifier().setPrecision("auto"))
    val rows = Release.documents(spark)
    val model =
      new TextClassifier().setBaseModel(tiny("bert")).setFrozen(Array("backbone")).fit(rows)
    assert(model.getPrecision == "float")
    assert(TextClassificationModel.load(saved(model)).getPrecision == "float")
    def logits(precision: String) =
      column(model.setPrecision(precision).transform(rows), "rawPrediction").toSeq
    assert(logits("auto") == logits(chosen))
  }
}

/** Prints the precision in which a network runs, if it is given `auto`. */
object AutoProbe {
  private[stages] val spec =
    NetworkSpec(Linear(2), Map("" -> Shape(2)), Precision.Auto, 1, Engine.Native)

  def main(args: Array[String]): Unit = {
    val network = spec.start()
    network.forward(firesteel.nn.DenseTensor.zeros(1, Shape(2)))
    println(s"runs in ${network.precision}")
    network.close()
  }
}

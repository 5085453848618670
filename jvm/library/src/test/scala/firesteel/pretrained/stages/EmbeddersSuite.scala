package firesteel.pretrained.stages

import java.nio.file.{Files, Paths}

import scala.util.Random

import org.apache.spark.ml.param.ParamMap
import org.apache.spark.ml.{Pipeline, PipelineModel}
import org.apache.spark.sql.functions.{col, lit}

import firesteel.Firesteel
import firesteel.bridge.NativeCache
import firesteel.ml.{ImageEmbedder, TextClassificationModel, TextClassifier, TextEmbedder}
import firesteel.pretrained.{PublishedSuite, TinyModels}

class EmbeddersSuite extends PublishedSuite {
  private lazy val expected = TinyModels.numbers("bert", "embeddings")

  private def assertIsBert(folder: String) =
    assertClose(
      embeddings(TextEmbedder.pretrained(
        folder).setPrecision("float").transform(textRows())).flatten.toArray,
      expected,
      1e-5)

  test("a row's embedding does not depend on its block, and a null gives a null") {
    val random = new Random(1)
    val picks = Seq.fill(300)(random.nextInt(TinyModels.texts.length + 1))
    val rows = textRows(picks.map(TinyModels.texts.lift(_).orNull))
    val embedder = TextEmbedder.pretrained(tiny("mpnet"))
    for (precision <- Seq("float", "auto", "int8"); mode <- Seq("error", "skip")) {
      val alone = embeddings(embedder.setPrecision(
        precision).setHandleInvalid(mode).setNumThreads(1).transform(textRows()))
      val found = embeddings(embedder.setNumThreads(2).transform(rows))
      assert(found.map(Option(_).map(_.toSeq)) == picks.map(alone.lift(_).map(_.toSeq)))
    }
  }

  test("int8 gives nearly float's embeddings, and is refused on another engine and in training") {
    val rough =
      embeddings(TextEmbedder.pretrained(tiny("bert")).setPrecision("int8").transform(textRows()))
    val cosines = rough.zip(expected.grouped(24).toSeq).map { case (int8, exact) =>
      cosine(int8, exact)
    }
    assert(cosines.min > 0.999 && cosines.max < 1 - 1e-9)
    val resnet = ImageEmbedder.pretrained(tiny("timm resnet50"))
    def ofPictures(precision: String) =
      embeddings(resnet.setPrecision(precision).transform(pictureRows()))
    val ofImages = ofPictures("int8").zip(ofPictures("float")).map(pair => cosine(pair._1, pair._2))
    assert(ofImages.min > 0.99 && ofImages.max < 1 - 1e-9)
    assertRefused("int8 needs the engine native")(
      resnet.setPrecision("int8").setEngine("mkl").transform(pictureRows()))
    assertRefused("'float'")(new TextClassifier().setPrecision("int8"))
  }

  test("overlong, endless and invalid text is cut, and counted") {
    val embedder = TextEmbedder.pretrained(tiny("bert")).setPrecision("float")
    val sentence = TinyModels.texts.last
    val huge =
      spark.range(1).select(
        lit(sentence).as("one"),
        col("id")).selectExpr("repeat(one, int(id) + 2000) as text")
    val lines = logged("firesteel.ml")(assertClose(
      embeddings(embedder.transform(huge)).head,
      expected.takeRight(24),
      1e-5))
    assert(lines == List("WARN truncated 1 texts of a partition to 151 tokens"))
    val odd = spark.range(1).selectExpr(
      "explode(array(repeat('x', 9000000), 'x' || cast(X'F09F' as string) || 'x')) as text")
    val plain = textRows(Seq("x" * 200, "xx"))
    assert(embeddings(embedder.transform(odd)).map(_.toSeq) == embeddings(
      embedder.transform(plain)).map(_.toSeq))
    assertRefused("maxLength is 161", "from 3 to 160")(embedder.setMaxLength(161).transform(plain))
  }

  test("tasks and jobs share one copy of the packed weights") {
    val embedder = TextEmbedder.pretrained(tiny("bert")).setPrecision("float")
    assertNothingLive()
    embedder.copy(ParamMap.empty).transform(textRows()).collect()
    val held = (Firesteel.liveHandles, Firesteel.liveBytes)
    embedder.setOutputCol("other").transform(textRows().repartition(4)).collect()
    assert(held._2 > 0 && (Firesteel.liveHandles, Firesteel.liveBytes) == held)
    NativeCache.dropIdle()
    assert(Firesteel.liveBytes == 0)
    assertClose(
      embeddings(embedder.setOutputCol("embedding").transform(textRows())).flatten.toArray,
      expected,
      1e-5)
  }

  test("a saved pipeline loads without the model's folder") {
    val folders = Seq(tiny("sentences"), tiny("dinov2"))
    val stages = Array(
      TextEmbedder.pretrained(folders(0)).setMaxLength(9),
      ImageEmbedder.pretrained(folders(1)).setOutputCol("seen"))
    val rows = pictureRows().withColumn("text", lit(TinyModels.texts.head))
    val model = new Pipeline().setStages(stages).fit(rows)
    val path = saved(model)
    folders.foreach(folder =>
      org.apache.commons.io.FileUtils.deleteDirectory(new java.io.File(folder)))
    def outputs(fitted: PipelineModel) =
      fitted.transform(rows).select("embedding", "seen").collect().toSeq
    assert(outputs(PipelineModel.load(path)) == outputs(model))
  }

  test("old names, no prefix and shards give the same model") {
    val folder = Files.createTempDirectory(scratch, "old")
    var index = Seq.empty[String]
    TinyModels.write(
      "bert",
      folder,
      (_, name) => {
        val old = name.stripPrefix("bert.").replace(
          "Norm.weight",
          "Norm.gamma").replace("Norm.bias", "Norm.beta")
        val shard = s"part-${name.length % 3}.safetensors"
        index :+= s""""$old": "$shard""""
        shard -> old
      })
    Files.writeString(
      folder.resolve("model.safetensors.index.json"),
      index.mkString("{\"weight_map\": {", ",", "}}"))
    assertIsBert(folder.toString)
    Files.delete(folder.resolve("part-1.safetensors"))
    assertRefused("lacks part-1.safetensors")(TextEmbedder.pretrained(folder.toString))
  }

  test("tokenizer_config.json overrides tokenizer.json") {
    val cased =
      edited(tiny("sentences"), "tokenizer_config.json")(_.replace("case\":true", "case\":false"))
    val ids =
      Seq(tiny("sentences"), cased).map(TextEmbedder.pretrained(_).modelSpec.tokens("DRESS").toSeq)
    assert(!ids(0).contains(1) && ids(1) == Seq(2, 1, 3))
  }

  test("a publisher's head keeps its labels, takes their indices, and is written as it is") {
    def headed(setting: String) = TextClassificationModel.pretrained(edited(
      tiny("bert"),
      "config.json")(_.stripSuffix("}") + s"$setting}"))
    val model = headed("").setMaxLength(9)
    val rows = model.transform(textRows()).selectExpr("text", "cast(prediction as int) as label")
    assert(model.evaluate(rows).accuracy == 1)
    val several = headed(""","problem_type":"multi_label_classification"""")
    for (original <- Seq(model, several)) {
      val path = newPath()
      original.savePretrained(path)
      val again = TextClassificationModel.pretrained(path)
      assert(again.labels.toSeq == Seq("LABEL_0", "LABEL_1", "LABEL_2"))
      assert(again.transform(rows).collect().toSeq == original.transform(rows).collect().toSeq)
    }
  }

  test("images come as files or as Spark's struct, and a damaged one is named or skipped") {
    val embedder = ImageEmbedder.pretrained(tiny("vit"))
    val folder = Files.createTempDirectory(scratch, "pictures")
    for ((file, at) <- TinyModels.pictures.zipWithIndex)
      Files.write(folder.resolve(s"$at.png"), file)
    val plain = embeddings(embedder.transform(pictureRows())).map(_.toSeq)
    val structs =
      spark.read.format("image").load(folder.toString).orderBy("image.origin").withColumnRenamed(
        "image",
        "content")
    assert(embeddings(embedder.transform(structs)).map(_.toSeq) == plain)

    val spoiled = pictureRows(Seq(TinyModels.pictures(0), null, TinyModels.pictures(1).take(60)))
    assertRefused("An image is invalid", "handleInvalid")(embedder.transform(spoiled).collect())
    assert(embeddings(embedder.setHandleInvalid("skip").transform(spoiled)).map(Option(
      _).map(_.toSeq)) == Seq(Some(plain(0)), None))
  }

  test("what cannot be run is refused by name") {
    def configured(setting: String) =
      edited(tiny("bert"), "config.json")(_.stripSuffix("}") + s",$setting}")
    def without(name: String, replacement: String = "gone") = {
      val folder = tiny("bert")
      Files.move(Paths.get(folder, name), Paths.get(folder, replacement))
      folder
    }
    def cut(kind: String, name: String) = {
      val folder = tiny(kind)
      Files.write(
        Paths.get(folder, name),
        Files.readAllBytes(Paths.get(folder, name)).take(300 + name.length * 20))
      folder
    }
    val cases = Seq(
      configured(""""model_type":"llama"""") -> Seq("\"llama\" as its model_type", "'mpnet'"),
      configured(""""hidden_act":"gelu_new"""") -> Seq("gelu_new", "hidden_act"),
      configured(""""position_embedding_type":"relative_key"""") -> Seq("relative_key"),
      configured(""""auto_map":{"AutoModel":"own.Code"}""") -> Seq("auto_map"),
      configured(""""num_hidden_layers":3""") -> Seq("lack 'bert.encoder.layer.2"),
      configured(""""hidden_size":"wide"""") -> Seq("whole number", "hidden_size"),
      edited(tiny("sentences"), "modules.json")(_.replace(".Dense", ".LSTM")) -> Seq("'LSTM'"),
      edited(
        tiny("sentences"),
        "modules.json")(_.replace("2_Dense", "../2_Dense")) -> Seq("outside its folder"),
      without("model.safetensors", "pytorch_model.bin") -> Seq("only pickled weights"),
      without("model.safetensors") -> Seq("lacks model.safetensors"),
      without("config.json") -> Seq("lacks config.json"),
      without("vocab.txt") -> Seq("no tokenizer.json"),
      cut("bert", "model.safetensors") -> Seq("ends too soon"),
      cut("bert", "config.json") -> Seq("config.json", "cut short"),
      cut("xlm-roberta", "tokenizer.json") -> Seq("tokenizer.json", "cut short"),
      tiny("vit") -> Seq("does not read text"),
      scratch.resolve("no such/folder").toString -> Seq("is no folder"))
    for ((folder, fragments) <- cases) assertRefused(fragments: _*)(TextEmbedder.pretrained(folder))
    assertRefused("BertJapaneseTokenizer")(
      TextEmbedder.pretrained(configured(""""tokenizer_class":"BertJapaneseTokenizer"""")))
    assertRefused("has no head")(TextClassificationModel.pretrained(tiny("sentences")))
    val embedder = TextEmbedder.pretrained(tiny("bert"))
    assertRefused("inputCol 'text' does not exist")(embedder.transform(pictureRows()))
    assertRefused("must be of type string")(
      embedder.setInputCol("content").transform(pictureRows()))
  }
}

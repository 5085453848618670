package firesteel.pretrained

import java.nio.charset.StandardCharsets.{UTF_16LE, UTF_8}
import java.nio.file.{Files, Path}

import org.apache.commons.io.FileUtils
import org.apache.hadoop.conf.Configuration
import org.apache.spark.sql.functions.{col, desc, lit}
import org.apache.spark.sql.types.DoubleType

import firesteel.ml.{
  ImageClassificationModel,
  ImageClassifier,
  ImageEmbedder,
  TextClassificationModel,
  TextClassifier,
  TextEmbedder
}
import firesteel.ml.persistence.Release
import firesteel.pretrained.files.{ModelFiles, ModelFolder}

/**
 * Behaviour for which no Python library gives a reference: damaged files, refusals, and what a
 * saved stage keeps.
 */
class ModelFilesSuite extends RecordedSettings {
  private val Bom = 0xfeff.toChar.toString
  private val Settings = "tokenizer_config.json"
  private val Prompts = "config_sentence_transformers.json"

  private def rewritten(folder: Path, name: String)(edit: String => String) = {
    edited(folder.toString, name)(edit)
    folder
  }

  private def without(model: String, names: String*) =
    having(model, names.map(_ -> "null"): _*)

  private def classifier(folder: Any) =
    TextClassificationModel.pretrained(folder.toString).setPrecision("float").setPairCol("next")

  test(
    "files that were saved on Windows give the same model, and are written as Python reads them") {
    for (model <- Seq("bert", "vocab.txt", "vocab.json", "sentences", "bert lora", "vit", "timm")) {
      val folder = written(model)
      for (name <- models.within(model).within("files").keys)
        rewritten(folder, name)(text => Bom + text.replace("\n", " \r\n") + "\r\n")
      val stage = stageOf(model, folder)
      assertGives(model, stage, unchanged(model))
    }
    val folder = written("reranker")
    for (name <- models.within("reranker").within("files").keys)
      Files.write(
        folder.resolve(name),
        (Bom + Files.readString(folder.resolve(name))).getBytes(UTF_16LE))
    val path = newPath()
    classifier(folder).savePretrained(path)
    assertGives("reranker", classifier(path), unchanged("reranker"))
    FileUtils.listFiles(new java.io.File(path), Array("json"), false).forEach { file =>
      assert("[{".contains(FileUtils.readFileToString(file, UTF_8).head), file)
    }
    val wide = written("vocab.txt")
    Files.write(wide.resolve("vocab.txt"), (Bom + "[PAD]\n").getBytes(UTF_16LE))
    assertRefused("vocab.txt", "save it as UTF-8")(classifier(wide))
  }

  test("a vocabulary that is cut short is refused, wherever the cut is") {
    for ((model, name) <- Seq("vocab.txt" -> "vocab.txt", "vocab.json" -> "merges.txt")) {
      val folder = written(model)
      val whole = Files.readAllBytes(folder.resolve(name))
      for (length <- 0 to whole.lastIndexOf('\n'.toByte, whole.length - 2) + 1 by 3) {
        Files.write(folder.resolve(name), whole.take(length))
        assertRefused(name, "cut short")(classifier(folder))
      }
    }
  }

  test("a vocabulary that no tokenizer can be built from is refused, with the model's name") {
    val shared = having("vocab.json", "vocab.json:<mask>" -> "0")
    assertRefused("modèle", "two tokens of the vocabulary have the id 0")(classifier(shared))
    val unknown = written("vocab.json")
    rewritten(unknown, "merges.txt")(_ + "no such\n")
    assertRefused("modèle", "is damaged", "out of vocabulary")(classifier(unknown))
  }

  test("only a vocabulary of a well-known size may fall short of a round number") {
    def load(lines: Int, size: Int) = {
      val folder = having("vocab.txt", "config.json:vocab_size" -> size.toString)
      rewritten(folder, "vocab.txt") { text =>
        text + (text.count(_ == '\n') until lines).map(id => s"piece$id\n").mkString
      }
      TextModelSpec.read(ModelFolder.named(folder.toString, new Configuration, Map.empty), false)
    }
    for ((lines, size) <- Seq(1985 -> 2000, 1999 -> 2000, 30521 -> 30528, 30522 -> 32000))
      assertRefused(s"gives $lines tokens", "cut short")(load(lines, size))
    assert(load(30522, 30528).tokens("piece30521").contains(30521))
  }

  test("without modules.json, a reranker ignores sentence_bert_config.json") {
    val changes = Seq("modules.json" -> "null", "sentence_bert_config.json:max_seq_length" -> "10")
    assertGives("reranker", classifier(having("reranker", changes: _*)), unchanged("reranker"))
  }

  test("model_args may ask for float32, and for nothing else") {
    def embedder(arguments: String) =
      stageOf("sentences", having("sentences", "sentence_bert_config.json:model_args" -> arguments))
    assertGives("sentences", embedder("""{"torch_dtype": "float32"}"""), unchanged("sentences"))
    for (other <- Seq("""{"torch_dtype": "float16"}""", """{"dtype": "float32", "variant": "a"}"""))
      assertRefused("model_args")(embedder(other))
  }

  test("a prompt that leaves no room for a text is refused") {
    val embedder = TextEmbedder.pretrained(written("mean").toString).setPrompt("on and on ")
    assertRefused(
      "prompt has 3 tokens",
      "maxLength of 5")(embedder.setMaxLength(5).transform(pairs))
    assert(embeddings(embedder.setMaxLength(6).transform(pairs)).map(_.toSeq).distinct.length > 1)
    val prompted = classifier(having("reranker", s"$Prompts:default_prompt_name" -> "\"query\""))
    assertRefused("no room")(prompted.setMaxLength(10).transform(pairs))
  }

  test("left truncation keeps the end of a text, however long the text is") {
    val folder = having("mean", s"$Settings:truncation_side" -> "\"left\"")
    val embedder = TextEmbedder.pretrained(folder.toString).setMaxLength(6)
    for (prompt <- Seq("", "it ")) {
      val rows = textRows(Seq("on " * 99999 + "and the dress runs", "and the dress runs"))
      val found = embeddings(embedder.setPrompt(prompt).transform(rows))
      assertClose(found(0), found(1), 1e-6)
    }
  }

  test("an unknown key is refused where a library may read it") {
    def refused(model: String, changes: (String, String)*) =
      assertRefused("has the key novelty")(stageOf(model, having(model, changes: _*)))
    val later = "config.json:transformers_version" -> "\"99.0.0\""
    assertGives("bert", classifier(having("bert", later)), unchanged("bert"))
    assertGives("vit", stageOf("vit", having("vit", later)), unchanged("vit"))
    refused("bert", later, "config.json:novelty" -> "1")
    refused("bert", later, s"$Settings:novelty" -> "true")
    refused("vit", later, "preprocessor_config.json:novelty" -> "true")
    refused(
      "sentences",
      s"$Prompts:__version__:sentence_transformers" -> "\"99.0\"",
      s"$Prompts:novelty" -> "1")
    for (file <-
        Seq("sentence_bert_config.json", "1_Pooling/config.json", "3_Normalize/config.json"))
      refused("sentences", s"$file:novelty" -> "1")
    refused("bert lora", "adapter_config.json:novelty" -> "1")
    refused("timm", "config.json:model_args:novelty" -> "1")
  }

  test("a folder of another kind is refused for what it is") {
    val onnx = written("mean")
    Files.move(onnx.resolve("model.safetensors"), onnx.resolve("model.onnx"))
    def pointer(name: String) = {
      val text = "version https://git-lfs.github.com/spec/v1\noid sha256:aa\nsize 5\n"
      Files.writeString(written("mean").resolve(name), text).getParent
    }
    val static = without("sentences", "config.json")
    Files.writeString(
      static.resolve("modules.json"),
      """[{"name": "0", "path": "", "type": "sentence_transformers.models.StaticEmbedding"}]""")
    val cases = Seq(
      onnx -> "no ONNX",
      static -> "'StaticEmbedding'",
      without("lora embedder", "config.json", "model.safetensors") -> "an adapter without its base",
      without("lora embedder", "adapter_model.safetensors") -> "no adapter_model.safetensors",
      having("lora embedder", "adapter_config.json:use_dora" -> "true") -> "use_dora",
      having(
        "lora embedder",
        "adapter_config.json:peft_type" -> "\"IA3\"",
        "adapter_config.json:feedforward_modules" -> """["dense"]""") -> "as its peft_type",
      pointer("model.safetensors") -> "Git LFS pointer",
      pointer("tokenizer.json") -> "Git LFS pointer",
      having("mean", "config.json:n_layers" -> "1") -> "beyond the n_layers")
    for ((folder, cause) <- cases) {
      val message = intercept[Exception](TextEmbedder.pretrained(folder.toString)).getMessage
      assert(message.contains(cause) && !message.contains("Copy it again"))
    }
    assertRefused("'StaticEmbedding'")(classifier(static))
    assertRefused("problem_type", "3 outputs")(
      classifier(having("bert", "config.json:problem_type" -> "\"regression\"")))
    assertRefused("layer2.1", "model_args")(
      stageOf("timm", having("timm", "config.json:model_args:layers" -> "[1, 1, 1, 1]")))
  }

  test("one output gives a score that sorts rows, and that a saved model keeps") {
    val model = TextClassificationModel.load(saved(classifier(written("reranker"))))
    val scored = model.transform(pairs)
    assert(scored.schema("score").dataType == DoubleType)
    assertClose(
      column(scored.orderBy(desc("score")), "score"),
      unchanged("reranker").sortBy(-_),
      2e-5)
    assert(model.setScoreCol("rank").transform(pairs).columns.last == "rank")
    val several = classifier(written("bert"))
    assert(!several.transform(pairs).columns.contains("score"))
    assertRefused("scoreCol is for a model with one output")(
      several.setScoreCol("score").transform(pairs))
  }

  test("a regression model gives its value, and no classes") {
    val model = TextClassificationModel.load(saved(classifier(written("regression"))))
    val scored = model.transform(pairs)
    assert(scored.columns.drop(2).toSeq == Seq("rawPrediction", "prediction", "score"))
    for (name <- Seq("prediction", "score"))
      assertClose(column(scored, name), unchanged("regression"), 2e-5)
    assert(model.toString.endsWith("regression"))
    assertRefused(
      "regression",
      "RegressionEvaluator")(model.evaluate(pairs.withColumn("label", lit(0))))
  }

  test("fine-tuning keeps a base model's settings, and so does the folder that it writes") {
    val base = having(
      "reranker",
      s"$Prompts:default_prompt_name" -> "\"query\"",
      "sentence_bert_config.json:do_lower_case" -> "true")
    val rows = pairs.withColumn("label", col("text").substr(1, 1))
    val model = new TextClassifier().setBaseModel(base.toString).setPairCol("next")
      .setFrozen(Array("backbone")).setMaxIter(3).fit(rows)
    val path = newPath()
    model.savePretrained(path)
    val again = classifier(path)
    assert(again.modelSpec.tokens("THE").toSeq == again.modelSpec.tokens("the").toSeq)
    assert(again.promptFor(again.modelSpec) == "q: ")
    assert(again.transform(rows).collect().toSeq == model.transform(rows).collect().toSeq)

    val images = pictureRows().withColumn("label", col("id") % 2)
    val tuned = new ImageClassifier().setBaseModel(written("timm").toString)
      .setFrozen(Array("backbone")).setMaxIter(3).fit(images)
    val folder = newPath()
    tuned.savePretrained(folder)
    assert(ImageClassificationModel.pretrained(folder).numClasses == 2)
  }

  test("timm's 1,000 nameless classes get ImageNet's names") {
    def modelSpec(more: String) = {
      val config = s"""{"architecture": "resnet18", $more}"""
      new ImageModelSpec(new ModelFiles("net", Map("config.json" -> config.getBytes(UTF_8))))
    }
    def label(named: ImageModelSpec) = named.head.target.labelOf(Array(2.0))
    val nameless = modelSpec(""""num_classes": 1000""")
    assert(label(
      ImageNet.withClassNames(nameless)).toString.startsWith(
      "great white shark, white shark, man-eater"))
    assert(label(ImageNet.withClassNames(modelSpec(""""num_classes": 3"""))) == "2")
    val named = having("timm", "config.json:pretrained_cfg:label_names" -> """["a", "b", "c"]""")
    assert(ImageClassificationModel.pretrained(named.toString).labels.toSeq == Seq("a", "b", "c"))
  }

  test(
    "stages of format 2 keep their outputs, although their files have keys that are now applied") {
    val folder = "tests/fixtures/format-2-settings"
    val stages = Seq(
      "TextClassificationModel" -> ((TextClassificationModel.load(_: String), pairs)),
      "TextEmbedder" -> ((TextEmbedder.load(_: String), pairs)),
      "ImageEmbedder" -> ((ImageEmbedder.load(_: String), pictureRows())))
    for ((name, (load, rows)) <- stages) {
      val expected =
        Files.readString(Path.of(folder, s"$name.txt")).trim.split("\\s+").map(_.toDouble)
      val stage = load(s"$folder/$name")
      assertClose(Release.outputs(stage, rows), expected, 1e-5)
      assertClose(Release.outputs(load(saved(stage)), rows), expected, 1e-5)
    }
  }
}

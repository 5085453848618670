package firesteel.pretrained.stages

import java.nio.file.{Files, Path, Paths}

import org.apache.commons.io.FileUtils

import firesteel.ml.{TextClassifier, TextEmbedder}
import firesteel.pretrained.RecordedSettings
import firesteel.pretrained.files.{MockHub, Status}

class DownloadingSuite extends RecordedSettings {
  test("a stray 404 for modules.json changes no embedding, and no token is saved") {
    val folder = Paths.get(tiny("sentences"))
    val expected = embeddings(TextEmbedder.pretrained(folder.toString).transform(textRows()))
    using(new MockHub(Files.createTempDirectory(scratch, "home"))) { hub =>
      hub.files = filesIn(folder).map(file =>
        folder.relativize(file).toString -> Files.readAllBytes(file)).toMap
      hub.failing(_.name == "modules.json")(Status(404))
      val variables =
        hub.variables ++ Map("HF_TOKEN" -> "secret", "HF_HUB_CACHE" -> "", "no_proxy" -> "*")
      try for (offline <- Seq("0", "1")) {
          val all = variables + ("HF_HUB_OFFLINE" -> offline)
          DriverEnvironment.update(all.map { case (name, value) =>
            s""""$name": "$value""""
          }.mkString("{", ",", "}"))
          val model = TextEmbedder.pretrained("owner/model")
          assert(embeddings(model.transform(textRows())).map(_.toSeq) == expected.map(_.toSeq))
          val stored = filesIn(Paths.get(saved(model))).map(Files.readAllBytes(_))
          assert(!(stored ++ model.modelSpec.files.contents.values).exists(_.containsSlice(
            "secret".getBytes)))
        }
      finally DriverEnvironment.update("{}")
      assert(hub.requests().exists(_.token == "Bearer secret"))
    }
  }

  test("a cache that was never asked for modules.json serves only the models that need none") {
    val unasked = Seq("modules.json", "config_sentence_transformers.json", "1_Pooling/config.json")
    def cached[A](folder: Path, missing: Seq[String])(load: String => A): A =
      using(new MockHub(Files.createTempDirectory(scratch, "home"))) { hub =>
        val snapshot = hub.root.resolve(s"snapshots/${hub.commit}")
        FileUtils.copyDirectory(folder.toFile, snapshot.toFile)
        missing.foreach(name => Files.deleteIfExists(snapshot.resolve(name)))
        hub.fault = _ => Some(Status(429, "Retry-After" -> "200"))
        val all =
          hub.variables ++ Map("HF_HUB_CACHE" -> "", "HF_HUB_OFFLINE" -> "0", "no_proxy" -> "*")
        val json = mapper.createObjectNode()
        for ((name, value) <- all) json.put(name, value)
        DriverEnvironment.update(json.toString)
        try load(s"owner/model@${hub.commit}")
        finally DriverEnvironment.update("{}")
      }
    val plain = written("bert")
    assertGives(
      "mean",
      cached(plain, Nil)(TextEmbedder.pretrained),
      outputsOf("mean", TextEmbedder.pretrained(plain.toString)))
    assertGives("bert", cached(plain, Nil)(stageOf("bert", _)), unchanged("bert"))
    val cases = Seq(
      "reranker" -> unasked,
      "sentences" -> unasked,
      "sentences" -> (unasked :+ "sentence_bert_config.json"))
    for ((model, missing) <- cases)
      assertRefused(
        "cannot tell",
        "modules.json")(cached(written(model), missing)(stageOf(model, _)))
    val base = having("sentences", "sentence_bert_config.json:max_seq_length" -> "9")
    val tuned = cached(base, unasked) { name =>
      new TextClassifier().setBaseModel(name).setFrozen(Array("backbone")).setMaxIter(1)
        .fit(pairs.selectExpr("text", "substr(text, 1, 1) as label"))
    }
    assert(tuned.modelSpec.maxLength == 9)
  }

  private def filesIn(folder: Path) =
    using(
      Files.walk(folder))(_.toArray.toSeq.map(_.asInstanceOf[Path]).filter(Files.isRegularFile(_)))
}

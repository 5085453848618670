package firesteel.pretrained

import scala.util.Try

import firesteel.ml.PublishedClassificationModel
import firesteel.pretrained.files.Config

/**
 * Changes one setting at a time in tiny models' files, and compares with results that were recorded
 * from `transformers`, `sentence-transformers`, `peft` and `timm`.
 */
class SettingsSuite extends RecordedSettings {
  test("every key that the libraries read is read, refused, or known to change nothing") {
    import KnownKeys._
    val lists = Map(
      "model" -> model,
      "tokenizer" -> tokenizer,
      "processor" -> processor,
      "adapter" -> adapter,
      "sentences" -> sentences,
      "module" -> module,
      "transformer" -> transformer,
      "pooling" -> pooling,
      "dense" -> dense,
      "normalize" -> normalize,
      "timm" -> timm,
      "timmData" -> timmData,
      "timmArguments" -> timmArguments)
    val upstream = recording.within("keys")
    assert(upstream.keys.toSet == lists.keySet && upstream.keys.forall(upstream.texts(_).nonEmpty))
    val unlisted = upstream.keys.flatMap { name =>
      upstream.texts(name).filterNot(lists(name).known).map(key => s"$name: $key")
    }
    assert(unlisted.isEmpty)
    assert(isCovered(recording.text("transformers", ""), TransformersRelease))
    assert(isCovered(recording.text("sentence-transformers", ""), SentencesRelease))
  }

  private def check(model: String, change: Config): Unit = {
    val place = change.text("place", "")
    val folder = changed(written(model), place, change.node.get("value"))
    val expected =
      if (change.has("outputs")) TinyModels.numbersIn(change.within("outputs"))
      else unchanged(model)
    try {
      val stage = stageOf(model, folder)
      assertGives(model, stage, expected)
      stage match {
        case classifier: PublishedClassificationModel[_]
            if change.isSet("applied") && change.has("outputs") =>
          val path = newPath()
          classifier.savePretrained(path)
          withClue("After savePretrained:")(assertGives(model, stageOf(model, path), expected))
        case _ =>
      }
    } catch {
      case refusal @ (_: IllegalArgumentException | _: java.io.IOException)
          if !change.isSet("applied") =>
        val key = place.split(':').last
        assert(
          refusal.getMessage.matches(s"(?s).*\\b$key\\b.*"),
          s"It is not refused by name: $refusal")
    }
  }

  private val changes = recording.within("cases").items.groupBy(_.text("model", ""))

  for (model <- models.keys) {
    test(s"$model gives its library's outputs after each change, or refuses it by name") {
      assertGives(model, stageOf(model, written(model)), unchanged(model))
      val failures = for {
        change <- changes.getOrElse(model, Nil)
        failure <- Try(check(model, change)).failed.toOption
      } yield s"${change.text("place", "")} = ${change.node.get("value")}: $failure"
      if (failures.nonEmpty) fail(failures.mkString("\n"))
    }
  }
}

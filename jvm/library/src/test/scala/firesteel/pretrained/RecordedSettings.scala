package firesteel.pretrained

import java.io.File
import java.nio.file.{Files, Path}

import com.fasterxml.jackson.databind.JsonNode
import com.fasterxml.jackson.databind.node.ObjectNode
import org.apache.spark.ml.Transformer

import firesteel.Json
import firesteel.ml.{ImageClassificationModel, TextClassificationModel, TextEmbedder}
import firesteel.pretrained.files.Config

/**
 * The tiny models that `scripts/fixtures/setting_fixtures.py` records, and ways to change their
 * files.
 */
abstract class RecordedSettings extends PublishedSuite {
  val mapper = Json.mapper
  val recording = new Config(
    "fixture",
    mapper.readTree(new File(sys.props.getOrElse(
      "firesteel.test.settings",
      "tests/fixtures/settings.json"))))
  val models = recording.within("models")

  def written(model: String): Path =
    TinyModels.writeModel(models.within(model), Files.createTempDirectory(scratch, "modèle "))

  /** `place` is a file, and then keys after colons. */
  def changed(folder: Path, place: String, value: JsonNode): Path = {
    val file +: keys = place.split(':').toSeq: @unchecked
    val path = folder.resolve(file)
    if (keys.isEmpty) Files.delete(path)
    else {
      val root = if (Files.exists(path)) mapper.readTree(path.toFile) else mapper.createObjectNode()
      val parent = root.at(keys.init.map("/" + _).mkString).asInstanceOf[ObjectNode]
      if (value.asText == "<absent>") parent.remove(keys.last) else parent.replace(keys.last, value)
      mapper.writeValue(path.toFile, root)
    }
    folder
  }

  def having(model: String, changes: (String, String)*): Path =
    changes.foldLeft(written(model)) { case (folder, (place, json)) =>
      changed(folder, place, mapper.readTree(json))
    }

  def isOfText(model: String) =
    models.within(model).within("files").has("tokenizer_config.json")

  /** It scores in float, as the recorded libraries did. */
  def stageOf(model: String, folder: Any): Transformer =
    if (!isOfText(model)) ImageClassificationModel.pretrained(folder.toString).setPrecision("float")
    else if (columnOf(model) == "embedding")
      TextEmbedder.pretrained(folder.toString).setPrecision("float")
    else
      TextClassificationModel.pretrained(folder.toString).setPrecision("float").setPairCol("next")

  def columnOf(model: String) = models.within(model).text("column", "")

  lazy val pairs = textRows(recording.texts("texts"))
  private lazy val pictures = pictureRows()

  def outputsOf(model: String, stage: Transformer): Array[Double] = {
    val scored = stage.transform(if (isOfText(model)) pairs else pictures)
    if (columnOf(model) == "embedding") embeddings(scored).flatten.toArray
    else column(scored, columnOf(model))
  }

  def unchanged(model: String) = TinyModels.numbersIn(models.within(model).within("outputs"))

  /** Resized pixels may be a level apart. */
  def assertGives(model: String, stage: Transformer, expected: Array[Double]): Unit =
    assertClose(outputsOf(model, stage), expected, if (isOfText(model)) 2e-5 else 5e-3)
}

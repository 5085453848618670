package firesteel.pretrained.files

import java.io.{ByteArrayInputStream, ByteArrayOutputStream, CharConversionException, IOException}
import java.util.zip.{ZipEntry, ZipInputStream, ZipOutputStream}

import com.fasterxml.jackson.core.JsonProcessingException
import com.fasterxml.jackson.databind.JsonNode
import com.fasterxml.jackson.databind.node.ObjectNode

import firesteel.Json

/**
 * The small files of a published model, such as its config and its tokenizer, held in memory. They
 * are everything but the weights. A saved stage keeps them, and builds its network from them again.
 *
 * @param model what error messages call the model
 */
private[firesteel] final class ModelFiles(val model: String, val contents: Map[String, Array[Byte]])
    extends Serializable {
  def has(name: String): Boolean = contents.contains(name)

  def bytes(name: String): Array[Byte] = contents.getOrElse(
    name,
    throw new IOException(s"The model '$model' lacks $name. Copy it again, or use another model."))

  def json(name: String): Config = {
    def damaged(cause: Throwable): Nothing = throw new IOException(
      s"The $name of '$model' is cut short, or is not JSON in UTF-8. Copy it again.",
      cause)
    val tree =
      try Json.pythonReader.readTree(bytes(name))
      catch {
        case cause @ (_: JsonProcessingException | _: CharConversionException) => damaged(cause)
      }
    if (tree.isContainerNode) new Config(s"$name of '$model'", tree) else damaged(null)
  }

  def jsonOrEmpty(name: String): Config =
    if (has(name)) json(name)
    else new Config(s"$name of '$model'", Json.mapper.createObjectNode())

  def updated(name: String, content: Array[Byte]): ModelFiles =
    new ModelFiles(model, contents.updated(name, content))

  /**
   * A copy in which `edit` has changed one JSON file. A file that is absent starts as an empty
   * object.
   */
  def edited(name: String)(edit: ObjectNode => Any): ModelFiles = {
    val tree = jsonOrEmpty(name).copied
    edit(tree)
    updated(name, ModelFiles.written(tree))
  }

  def only(keeps: String => Boolean): ModelFiles =
    new ModelFiles(model, contents.filter(file => keeps(file._1)))

  /** The files as one zip archive, which a saved stage stores and `unzipped` reads back. */
  def zipped: Array[Byte] = {
    val all = new ByteArrayOutputStream
    val zip = new ZipOutputStream(all)
    for ((name, content) <- contents.toSeq.sortBy(_._1)) {
      zip.putNextEntry(new ZipEntry(name))
      zip.write(content)
    }
    zip.close()
    all.toByteArray
  }
}

private[firesteel] object ModelFiles {
  val ConfigJson: String = "config.json"
  val AdapterConfig: String = "adapter_config.json"
  val SpecialTokens: String = "special_tokens_map.json"
  // The next three are the files of sentence-transformers.
  val SentenceConfig: String = "sentence_bert_config.json"
  val Modules: String = "modules.json"
  val Prompts: String = "config_sentence_transformers.json"
  val TokenizerConfig: String = "tokenizer_config.json"

  /** Reads one JSON file of a folder. The result is empty if the folder lacks the file. */
  def jsonIn(folder: ModelFolder, name: String): Config =
    new ModelFiles(folder.model, folder.read(Seq(name))).jsonOrEmpty(name)

  def written(tree: JsonNode): Array[Byte] =
    Json.mapper.writerWithDefaultPrettyPrinter.writeValueAsBytes(tree)

  def unzipped(model: String, bytes: Array[Byte]): ModelFiles = {
    val zip = new ZipInputStream(new ByteArrayInputStream(bytes))
    val entries = Iterator.continually(zip.getNextEntry).takeWhile(_ != null)
    new ModelFiles(model, entries.map(_.getName -> zip.readAllBytes()).toMap)
  }
}

package firesteel.pretrained

import scala.collection.mutable

import com.fasterxml.jackson.databind.JsonNode
import com.fasterxml.jackson.databind.node.ObjectNode

import firesteel.pretrained.files.{Config, ModelFiles}

/** The tokens that are never split. `transformers` gathers them from up to four files. */
private[pretrained] object AddedTokens {
  import ModelFiles.mapper

  /** Where the settings have this key, the older files and the `tokenizer.json` do not count. */
  val Numbered: String = "added_tokens_decoder"

  val RolesFile: String = ModelFiles.SpecialTokens
  val NumberedFile: String = "added_tokens.json"

  val Extra: String = "extra_special_tokens"
  val OldExtra: String = "additional_special_tokens"

  /** In the order in which they get ids. */
  val Roles: Seq[String] = Seq("bos", "eos", "unk", "sep", "pad", "cls", "mask")

  /** The text of the special token that has this role, or else an empty one. */
  def named(settings: Config, usual: Map[String, String], role: String): String =
    if (settings.node.has(s"${role}_token")) contentOf(settings.node.get(s"${role}_token"))
    else usual.getOrElse(role, "")

  /** Makes the tokenizer's settings say what `roles`, the older file, says in their place. */
  def overlay(settings: ObjectNode, roles: Config): Unit = {
    val listed = settings.path(Extra)
    if (listed.isArray && (listed.size > 0 || !settings.has(OldExtra))) settings.remove(OldExtra)
    for (key <- roles.keys) {
      val value = roles.node.get(key).deepCopy[JsonNode]
      value match {
        case token: ObjectNode if key != Extra => token.put("special", true)
        case _ =>
      }
      if (key == Extra && listed.isArray) value.forEach(settings.withArray(s"/$Extra").add(_))
      else if (key != OldExtra || !(listed.isArray || settings.has(OldExtra)))
        settings.replace(key, value)
    }
  }

  /**
   * Lists them all in `description`, a `tokenizer.json`.
   *
   * @param stored the model's own, if it has one
   * @return the id of any token
   */
  def addTo(
      description: ObjectNode,
      stored: Config,
      files: ModelFiles,
      usual: Map[String, String]): String => Option[Int] = {
    val settings = files.jsonOrEmpty(TokenizerFiles.Settings)
    val specials = specialsOf(settings, usual)
    val isSpecial = specials.map(contentOf).toSet
    val all = mutable.LinkedHashMap.empty[String, JsonNode]
    description.path("added_tokens").forEach(token => all(contentOf(token)) = token)
    for (token <- numbered(settings, stored, files)) all(contentOf(token)) = token
    for (token <- specials) all.getOrElseUpdate(contentOf(token), token)

    val vocabulary = description.at("/model/vocab")
    def idInVocabulary(content: String): Option[Int] =
      if (vocabulary.isObject) Option(vocabulary.get(content)).map(_.asInt)
      else (0 until vocabulary.size).reverse.find(vocabulary.get(_).path(0).asText == content)
    val ids = mutable.Map.empty[String, Int]
    var next = vocabulary.size
    val listed = description.putArray("added_tokens")
    for ((content, token) <- all if content.nonEmpty) {
      ids(content) = idInVocabulary(content).getOrElse { next += 1; next - 1 }
      val special = token.path("special").asBoolean || isSpecial(content)
      val entry = listed.addObject().put("id", ids(content)).put("content", content)
      entry.put("special", special).put("normalized", token.path("normalized").asBoolean(!special))
      for (key <- Seq("single_word", "lstrip", "rstrip")) entry.put(key, token.path(key).asBoolean)
    }
    ids.get
  }

  /** Those that have a role, and then those that are only listed. */
  private def specialsOf(settings: Config, usual: Map[String, String]): Seq[JsonNode] = {
    val ofRoles = Roles.map { role =>
      Option(settings.node.get(s"${role}_token")).getOrElse(mapper.getNodeFactory.textNode(
        usual.getOrElse(role, "")))
    }
    val others = mutable.ArrayBuffer.empty[JsonNode]
    others ++= settings.keys.filter(_.matches("(?!add_[be]os_).*_token")).map(settings.node.get)
    for (key <- Seq("model_specific_special_tokens", Extra, OldExtra))
      settings.node.path(key).forEach(others += _)
    (ofRoles ++ others).filter(contentOf(_).nonEmpty)
  }

  /** In the order of their stated ids. */
  private def numbered(settings: Config, stored: Config, files: ModelFiles): Seq[JsonNode] = {
    val byId =
      if (settings.has(Numbered)) {
        val listed = settings.within(Numbered)
        listed.keys.map { id =>
          (if (id.matches("\\d{1,9}")) id.toInt else settings.refuse(Numbered)) -> listed.node.get(
            id)
        }
      } else {
        val older = files.jsonOrEmpty(NumberedFile)
        val isStated = specialsOf(settings, Map.empty).map(contentOf).toSet
        older.keys.map { content =>
          val token = mapper.createObjectNode().put("content", content)
          older.index(content, 0) -> token.put("normalized", !isStated(content))
        } ++ stored.within("added_tokens").items.map(token => token.index("id", 0) -> token.node)
      }
    byId.toMap.toSeq.sortBy(_._1).map(_._2)
  }

  /** A token is its text, or an object that also has its options. */
  private def contentOf(token: JsonNode): String =
    Option((if (token.isObject) token.path("content") else token).textValue).getOrElse("")
}

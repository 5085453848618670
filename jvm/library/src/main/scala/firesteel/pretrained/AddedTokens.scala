package firesteel.pretrained

import scala.collection.mutable

import com.fasterxml.jackson.databind.JsonNode
import com.fasterxml.jackson.databind.node.{ObjectNode, TextNode}

import firesteel.Json
import firesteel.pretrained.TokenizerSpec.AddedToken
import firesteel.pretrained.files.{Config, ModelFiles}

/**
 * Collects a tokenizer's added tokens, which are the strings that it never splits. `transformers`
 * gathers them from up to four files, and this follows its rules for which file wins. In those
 * files a token is either a string, or an object with the string and its options. The settings are
 * the contents of `tokenizer_config.json`.
 */
private[pretrained] object AddedTokens {

  /** If the settings have this key, it is used instead of the two older files. */
  val SettingsKey: String = "added_tokens_decoder"
  val TokenizerJsonKey: String = "added_tokens"

  val SpecialTokensMap: String = ModelFiles.SpecialTokens
  val AddedTokensJson: String = "added_tokens.json"

  /** The present key and the older key for special tokens that have no role. */
  val ExtraKey: String = "extra_special_tokens"
  val OldExtraKey: String = "additional_special_tokens"

  /** The roles of special tokens, in the order in which new ones get their ids. */
  val Roles: Seq[String] = Seq("bos", "eos", "unk", "sep", "pad", "cls", "mask")

  /** The special token that has this role, or an empty string if there is none. */
  def withRole(role: String, settings: Config, defaults: Map[String, String]): String =
    contentOf(nodeWithRole(role, settings, defaults))

  /** Copies the entries of `special_tokens_map.json` into the settings, which they override. */
  def applySpecialTokensMap(settings: ObjectNode, map: Config): Unit = {
    val extras = settings.path(ExtraKey)
    if (extras.isArray && (extras.size > 0 || !settings.has(OldExtraKey)))
      settings.remove(OldExtraKey)
    for (key <- map.keys) {
      val value = map.node.get(key).deepCopy[JsonNode]
      value match {
        case token: ObjectNode if key != ExtraKey => token.put("special", true)
        case _ =>
      }
      if (key == ExtraKey && extras.isArray) value.forEach(settings.withArray(s"/$ExtraKey").add(_))
      else if (key != OldExtraKey || !(extras.isArray || settings.has(OldExtraKey)))
        settings.replace(key, value)
    }
  }

  /** All the added tokens, in the order in which those outside the vocabulary get their ids. */
  def collect(
      files: ModelFiles,
      settings: Config,
      tokenizerJson: Config,
      tokenizerClass: TokenizerClass): Seq[AddedToken] = {
    val specials = specialTokens(settings, tokenizerClass.defaultTokens)
    val isSpecial = specials.map(contentOf).toSet
    // Only the generic class starts from the whole of the tokenizer.json, with its added tokens.
    val inherited =
      if (tokenizerClass.templateRoles.nonEmpty) Nil
      else tokenizerJson.within(TokenizerJsonKey).items.map(_.node)
    val byContent = mutable.LinkedHashMap.empty[String, JsonNode]
    for (token <- inherited ++ tokensWithIds(files, settings, tokenizerJson))
      byContent(contentOf(token)) = token
    for (token <- specials) byContent.getOrElseUpdate(contentOf(token), token)

    byContent.toVector.map { case (content, options) =>
      val special = options.path("special").asBoolean || isSpecial(content)
      AddedToken(
        content,
        singleWord = options.path("single_word").asBoolean,
        lstrip = options.path("lstrip").asBoolean,
        rstrip = options.path("rstrip").asBoolean,
        normalized = options.path("normalized").asBoolean(!special),
        special = special)
    }
  }

  private def nodeWithRole(
      role: String,
      settings: Config,
      defaults: Map[String, String]): JsonNode =
    Option(settings.node.get(s"${role}_token")).getOrElse(new TextNode(defaults.getOrElse(
      role,
      "")))

  /** The special tokens that have one of the usual roles, followed by all others. */
  private def specialTokens(settings: Config, defaults: Map[String, String]): Seq[JsonNode] = {
    val tokens = mutable.ArrayBuffer.empty[JsonNode]
    tokens ++= Roles.map(nodeWithRole(_, settings, defaults))
    tokens ++= settings.keys.filter(_.matches("(?!add_[be]os_).*_token")).map(settings.node.get)
    for (key <- Seq("model_specific_special_tokens", ExtraKey, OldExtraKey))
      settings.node.path(key).forEach(tokens += _)
    tokens.filter(contentOf(_).nonEmpty).toVector
  }

  /** The tokens for which a file states an id, in the order of those ids. */
  private def tokensWithIds(
      files: ModelFiles,
      settings: Config,
      tokenizerJson: Config): Seq[JsonNode] = {
    val byId =
      if (settings.has(SettingsKey)) {
        val listed = settings.within(SettingsKey)
        if (!listed.keys.forall(_.matches("\\d{1,9}"))) settings.refuse(SettingsKey)
        listed.keys.map(id => id.toInt -> listed.node.get(id))
      } else {
        val ids = files.jsonOrEmpty(AddedTokensJson)
        val isSpecial = specialTokens(settings, Map.empty).map(contentOf).toSet
        ids.keys.map { content =>
          val token = Json.mapper.createObjectNode().put("content", content)
          ids.index(content, 0) -> token.put("normalized", !isSpecial(content))
        } ++ tokenizerJson.within(TokenizerJsonKey).items.map { token =>
          token.index("id", 0) -> token.node
        }
      }
    byId.toMap.toSeq.sortBy(_._1).map(_._2)
  }

  private def contentOf(token: JsonNode): String =
    Option((if (token.isObject) token.path("content") else token).textValue).getOrElse("")
}

package firesteel.pretrained

import java.io.IOException

import com.fasterxml.jackson.databind.node.ObjectNode

import firesteel.pretrained.families.TextFamily
import firesteel.pretrained.files.{Config, ModelFiles, ModelFolder}

/**
 * Combines a model's tokenizer files as `transformers` does. The result is one `tokenizer.json`
 * that runs as it is, and a `tokenizer_config.json` with the few settings that such a file cannot
 * hold.
 */
private[firesteel] object TokenizerFiles {
  val TokenizerJson: String = "tokenizer.json"
  val Settings: String = ModelFiles.TokenizerConfig

  val MaxLengthKey: String = "model_max_length"
  val TruncationSideKey: String = "truncation_side"
  val InputNamesKey: String = "model_input_names"
  val TypeIdsInput: String = "token_type_ids"

  /**
   * Returns the contents of those two files, by their names.
   *
   * @param lowercaseFirst whether `sentence-transformers` lower-cases texts before tokenising them
   */
  def read(
      folder: ModelFolder,
      family: TextFamily,
      lowercaseFirst: Boolean): Map[String, Array[Byte]] = {
    val main = new ModelFiles(folder.model, folder.read(Seq(TokenizerJson, Settings)))
    val tokenizerClass = TokenizerClass.of(main.jsonOrEmpty(Settings), family)
    val files = withOlderFiles(main, folder, tokenizerClass)
    val settings = files.json(Settings)
    KnownKeys.tokenizer.check(
      settings,
      key => key.endsWith("_token") || KnownKeys.isCovered(family.config))

    val stored = files.jsonOrEmpty(TokenizerJson)
    val templateRoles = tokenizerClass.templateRoles.toSeq.flatMap(pair => Seq(pair._1, pair._2))
    def token(role: String): String =
      AddedTokens.withRole(role, settings, tokenizerClass.defaultTokens)
    def checkTemplate(isKnown: String => Boolean): Unit = for (role <- templateRoles) {
      require(
        isKnown(token(role)),
        s"The vocabulary of '${folder.model}' lacks its ${role}_token, '${token(role)}'. Make its files agree.")
    }
    val spec = TokenizerSpec(
      tokenizerClass.pipeline(TokenVocabulary.read(files, stored), stored, settings),
      AddedTokens.collect(files, settings, stored, tokenizerClass),
      tokenizerClass.templateRoles.map { case (start, end) =>
        TokenizerSpec.Template(token(start), token(end), tokenizerClass.joinsLikeRoberta)
      },
      lowercaseFirst)
    checkTemplate(_.nonEmpty)
    val built = files.updated(TokenizerJson, reportingDamage(folder.model)(spec.build()))

    // A token outside the vocabulary gets a new id, for which the model may have no embedding.
    val addedIds = built.json(TokenizerJson).within(AddedTokens.TokenizerJsonKey).items
      .map(added => added.text("content", "") -> added.index("id", 0)).toMap
    TokenVocabulary.checkSize(files, addedIds.values, family.words.count)
    checkTemplate(addedIds(_) < family.words.count)
    Map(
      TokenizerJson -> built.bytes(TokenizerJson),
      Settings -> ModelFiles.written(withDefaults(settings, stored, tokenizerClass)))
  }

  /** Turns a failure of the native tokenizer in `body` into an error that names the model. */
  def reportingDamage[A](model: String)(body: => A): A =
    try body
    catch {
      case cause: IllegalArgumentException
          if String.valueOf(cause.getMessage).contains("tokenizer failed") =>
        throw new IOException(
          s"The $TokenizerJson or the vocabulary of '$model' is damaged, or of a kind that Firesteel " +
            s"lacks (${cause.getMessage}). Copy it again.")
    }

  /**
   * Edits the settings for `savePretrained`. They name the generic class, so that `transformers`
   * runs our `tokenizer.json` as it is. Any other class would build a tokenizer of its own.
   */
  def prepareForExport(settings: ObjectNode, family: TextFamily): Unit = {
    val current = new Config(Settings, settings)
    val defaults = TokenizerClass.of(current, family).defaultTokens
    for ((role, token) <- defaults if !settings.has(s"${role}_token"))
      settings.put(s"${role}_token", token)
    for (role <- AddedTokens.Roles if current.has(s"${role}_token"))
      settings.put(s"${role}_token", AddedTokens.withRole(role, current, defaults))
    for (key <- Seq(AddedTokens.SettingsKey, AddedTokens.ExtraKey, AddedTokens.OldExtraKey))
      settings.remove(key)
    settings.put(TokenizerClass.Key, TokenizerClass.GenericName)
  }

  def putInputNames(settings: ObjectNode, withTypeIds: Boolean): Unit = {
    val names = Array("input_ids", TypeIdsInput, "attention_mask")
    settings.putPOJO(InputNamesKey, names.filter(withTypeIds || _ != TypeIdsInput))
  }

  /** Adds the older files that `transformers` reads where the two `main` ones say too little. */
  private def withOlderFiles(
      main: ModelFiles,
      folder: ModelFolder,
      tokenizerClass: TokenizerClass): ModelFiles = {
    val vocabulary = if (main.has(TokenizerJson)) Nil else tokenizerClass.vocabularyFiles
    val tokens =
      if (main.jsonOrEmpty(Settings).has(AddedTokens.SettingsKey)) Nil
      else Seq(AddedTokens.SpecialTokensMap, AddedTokens.AddedTokensJson)
    val files = new ModelFiles(folder.model, main.contents ++ folder.read(vocabulary ++ tokens))
    val specialTokens = files.jsonOrEmpty(AddedTokens.SpecialTokensMap)
    files.edited(Settings)(AddedTokens.applySpecialTokensMap(_, specialTokens))
  }

  /** Fills in the settings that are absent, from the class or the publisher's `tokenizer.json`. */
  private def withDefaults(
      settings: Config,
      stored: Config,
      tokenizerClass: TokenizerClass): ObjectNode = {
    val filled = settings.copied
    if (!filled.has(MaxLengthKey) && settings.has("max_len"))
      filled.put(MaxLengthKey, settings.number("max_len", 0))
    if (!settings.has(InputNamesKey)) putInputNames(filled, tokenizerClass.sendsTypeIds)
    val isLeft = stored.within("truncation").text("direction", "Right") == "Left"
    if (!settings.has(TruncationSideKey))
      filled.put(TruncationSideKey, if (isLeft) "left" else "right")
    filled
  }
}

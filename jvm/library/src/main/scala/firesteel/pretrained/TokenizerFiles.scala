package firesteel.pretrained

import com.fasterxml.jackson.databind.node.ObjectNode

import firesteel.pretrained.families.TextFamily
import firesteel.pretrained.files.{Config, ModelFiles, ModelFolder}

/**
 * Resolves a model's tokenizer files, as `transformers` does, into one `tokenizer.json` that runs
 * as it is, and the few settings that lie outside it.
 */
private[firesteel] object TokenizerFiles {
  val Whole: String = "tokenizer.json"
  val Settings: String = ModelFiles.TokenizerConfig

  val Length: String = "model_max_length"
  val Side: String = "truncation_side"
  val Inputs: String = "model_input_names"
  val Types: String = "token_type_ids"

  def read(folder: ModelFolder, family: TextFamily): Map[String, Array[Byte]] = {
    val main = new ModelFiles(folder.model, folder.read(Seq(Whole, Settings)))
    val kind = TokenizerClass.of(main.jsonOrEmpty(Settings), family)
    val vocabulary = if (main.has(Whole)) Nil else kind.olderFiles
    val isNumbered = main.jsonOrEmpty(Settings).has(AddedTokens.Numbered)
    val tokens = if (isNumbered) Nil else Seq(AddedTokens.RolesFile, AddedTokens.NumberedFile)
    val found = new ModelFiles(folder.model, main.contents ++ folder.read(vocabulary ++ tokens))
    val files =
      found.edited(Settings)(AddedTokens.overlay(_, found.jsonOrEmpty(AddedTokens.RolesFile)))
    val settings = files.json(Settings)
    KnownKeys.tokenizer.check(
      settings,
      key => key.endsWith("_token") || KnownKeys.isCovered(family.config))

    val stored = if (files.has(Whole)) files.json(Whole) else Vocabularies.described(files)
    val description = kind.described(stored.node, settings)
    val idOf = AddedTokens.addTo(description, stored, files, kind.tokens)
    val added = new Config(stored.source, description).within("added_tokens").items
    Vocabularies.checkPieces(files, added.map(_.index("id", 0)), family.words.count)
    for ((processor, opening, closing) <- kind.frame) {
      val frame = description.putObject("post_processor").put("type", processor)
      if (processor == "RobertaProcessing")
        frame.put("trim_offsets", true).put("add_prefix_space", false)
      for ((key, role) <- Seq("cls" -> opening, "sep" -> closing)) {
        val token = AddedTokens.named(settings, kind.tokens, role)
        val id = idOf(token).filter(_ < family.words.count)
        require(
          id.nonEmpty,
          s"The vocabulary of '${folder.model}' lacks its ${role}_token, '$token'. Make its files agree.")
        frame.putArray(key).add(token).add(id.get)
      }
    }
    Map(
      Whole -> ModelFiles.mapper.writeValueAsBytes(description),
      Settings -> ModelFiles.written(resolved(settings, stored, kind)))
  }

  def lowerCased(files: ModelFiles): ModelFiles = files.edited(Whole) { all =>
    val later = all.path("normalizer")
    val steps = all.putObject("normalizer").put("type", "Sequence").putArray("normalizers")
    steps.addObject().put("type", "Lowercase")
    if (later.isObject) steps.add(later)
  }

  /** Makes `transformers` run the `tokenizer.json` as it is. Another class would build its own. */
  def exported(settings: ObjectNode, family: TextFamily): Unit = {
    val stated = new Config(Settings, settings)
    val usual = TokenizerClass.of(stated, family).tokens
    for ((role, token) <- usual if !settings.has(s"${role}_token"))
      settings.put(s"${role}_token", token)
    for (role <- AddedTokens.Roles if stated.has(s"${role}_token"))
      settings.put(s"${role}_token", AddedTokens.named(stated, usual, role))
    Seq(AddedTokens.Numbered, AddedTokens.Extra, AddedTokens.OldExtra).foreach(settings.remove(_))
    settings.put(TokenizerClass.Key, TokenizerClass.Generic)
  }

  def putInputs(settings: ObjectNode, hasTypes: Boolean): Unit =
    settings.putPOJO(
      Inputs,
      Array("input_ids", Types, "attention_mask").filter(hasTypes || _ != Types))

  /** With what the class, or the stored description, says where the settings are silent. */
  private def resolved(settings: Config, stored: Config, kind: TokenizerClass): ObjectNode = {
    val all = settings.copied
    if (!all.has(Length) && settings.has("max_len")) all.put(Length, settings.number("max_len", 0))
    if (!settings.has(Inputs)) putInputs(all, kind.hasTypes)
    val isLeft = stored.within("truncation").text("direction", "Right") == "Left"
    if (!settings.has(Side)) all.put(Side, if (isLeft) "left" else "right")
    all
  }
}

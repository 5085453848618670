package firesteel.pretrained

import java.io.IOException
import java.nio.charset.StandardCharsets.UTF_8

import com.fasterxml.jackson.databind.JsonNode
import com.fasterxml.jackson.databind.node.ObjectNode

/** Gives every text model a `tokenizer.json`. Older ones have only their vocabulary. */
private[firesteel] object TokenizerFiles {
  import ModelFiles.mapper

  val Whole: String = "tokenizer.json"
  val Settings: String = "tokenizer_config.json"

  private val Pieces: String = "vocab.txt"
  private val Symbols: String = "vocab.json"
  private val Merges: String = "merges.txt"
  private val Added: String = "added_tokens.json"

  private val Kind: String = "tokenizer_class"

  /** The classes of `transformers` for which the settings count above the stored description. */
  private val Rebuilt: Seq[String] =
    Seq("Bert", "DistilBert", "MPNet", "Roberta").map(_ + "Tokenizer")
  private val AsStored: Seq[String] =
    Seq("XLMRobertaTokenizer", "PreTrainedTokenizer", "TokenizersBackend")

  def read(folder: ModelFolder, family: TextFamily): Map[String, Array[Byte]] = {
    val found = folder.read(Seq(Whole, Settings))
    val files = new ModelFiles(folder.model, found)
    val stating = if (files.jsonOrEmpty(Settings).has(Kind)) files.json(Settings) else family.config
    // Others, such as the Japanese one, split words by code of their own.
    stating.expect(Kind, (Rebuilt ++ AsStored).flatMap(own => Seq(own, s"${own}Fast")): _*)
    val isRebuilt = Rebuilt.contains(stating.text(Kind, "BertTokenizer").stripSuffix("Fast"))
    if (found.contains(Whole)) (if (isRebuilt) asSettingsSay(files) else files).contents
    else {
      val older =
        new ModelFiles(folder.model, found ++ folder.read(Seq(Pieces, Symbols, Merges, Added)))
      found.updated(Whole, mapper.writeValueAsBytes(described(older, family.isInstanceOf[Roberta])))
    }
  }

  def lowerCased(files: ModelFiles): ModelFiles = files.edited(Whole) { all =>
    val own = all.path("normalizer")
    val steps = all.putObject("normalizer").put("type", "Sequence").putArray("normalizers")
    steps.addObject().put("type", "Lowercase")
    if (own.isObject) steps.add(own)
  }

  private def asSettingsSay(files: ModelFiles): ModelFiles = {
    val settings = files.jsonOrEmpty(Settings)
    val options = Seq(
      "BertNormalizer" -> ("do_lower_case" -> "lowercase"),
      "BertNormalizer" -> ("strip_accents" -> "strip_accents"),
      "BertNormalizer" -> ("tokenize_chinese_chars" -> "handle_chinese_chars"),
      "ByteLevel" -> ("add_prefix_space" -> "add_prefix_space")).filter(own =>
      settings.has(own._2._1))
    if (options.isEmpty) files
    else {
      files.edited(Whole) { all =>
        for ((kind, (setting, key)) <- options;
          step <- Seq("normalizer", "pre_tokenizer").map(all.path)) {
          if (step.path("type").asText == kind)
            step.asInstanceOf[ObjectNode].put(key, settings.flag(setting, false))
        }
      }
    }
  }

  /** `likeRoberta` says which special tokens it has, and how they frame a pair. */
  private def described(files: ModelFiles, likeRoberta: Boolean): JsonNode = {
    val settings = files.jsonOrEmpty(Settings)
    def special(role: String, ofBert: String, ofRoberta: String): String = {
      val key = s"${role}_token"
      if (settings.node.path(key).isObject) settings.within(key).text("content", "")
      else settings.text(key, if (likeRoberta) ofRoberta else ofBert)
    }
    val unknown = special("unk", "[UNK]", if (files.has(Pieces)) "[UNK]" else "<unk>")
    val (first, last, mask) = (
      special("cls", "[CLS]", "<s>"),
      special("sep", "[SEP]", "</s>"),
      special("mask", "[MASK]", "<mask>"))

    val all = mapper.createObjectNode().put("version", "1.0")
    if (files.has(Pieces)) wordPieces(files, unknown, all)
    else if (files.has(Symbols)) bytePairs(files, all)
    else {
      throw new IOException(
        s"The model '${files.model}' has no $Whole, $Pieces or $Symbols. Save its tokenizer into " +
          "the folder with save_pretrained.")
    }
    val (vocabulary, extra) = (all.path("model").path("vocab"), files.jsonOrEmpty(Added))
    def idOf(token: String): Int = vocabulary.path(token).asInt(extra.node.path(token).asInt(-1))
    require(
      Seq(first, last).forall(idOf(_) >= 0),
      s"The vocabulary of '${files.model}' lacks $first or $last. Copy it again.")

    val specials = Seq(first, last, unknown, mask, special("pad", "[PAD]", "<pad>"))
    val listed = settings.within("added_tokens_decoder")
    val statements = listed.keys.map(listed.within) ++ settings.keys.map(settings.within)
    val added = all.putArray("added_tokens")
    for (token <- (specials ++ extra.keys).distinct.filter(idOf(_) >= 0).sortBy(idOf)) {
      val own = added.addObject().put("id", idOf(token)).put("content", token)
      own.put("special", specials.contains(token)).put("normalized", !specials.contains(token))
      val stated = statements.find(_.text("content", "") == token)
      for (key <- Seq("lstrip", "rstrip", "single_word")) {
        val usual = key == "lstrip" && token == mask && likeRoberta && files.has(Pieces)
        own.put(key, stated.fold(usual)(_.flag(key, usual)))
      }
    }
    val framing = all.putObject("post_processor")
    if (!likeRoberta) framing.put("type", "BertProcessing")
    else framing.put(
      "type",
      "RobertaProcessing").put("trim_offsets", true).put("add_prefix_space", false)
    framing.putArray("cls").add(first).add(idOf(first))
    framing.putArray("sep").add(last).add(idOf(last))
    all
  }

  private def wordPieces(files: ModelFiles, unknown: String, all: ObjectNode): Unit = {
    val settings = files.jsonOrEmpty(Settings)
    settings.expect("do_basic_tokenize", "true")
    val lowers = settings.flag("do_lower_case", true)
    val cleaning = all.putObject("normalizer").put("type", "BertNormalizer").put("clean_text", true)
    cleaning.put("lowercase", lowers).put("strip_accents", settings.flag("strip_accents", lowers))
    cleaning.put("handle_chinese_chars", settings.flag("tokenize_chinese_chars", true))
    all.putObject("pre_tokenizer").put("type", "BertPreTokenizer")
    val model = all.putObject("model").put("type", "WordPiece").put("unk_token", unknown)
    model.put("continuing_subword_prefix", "##").put("max_input_chars_per_word", 100)
    val vocabulary = model.putObject("vocab")
    for ((piece, id) <- lines(files, Pieces).zipWithIndex) vocabulary.put(piece, id)
  }

  private def bytePairs(files: ModelFiles, all: ObjectNode): Unit = {
    val settings = files.jsonOrEmpty(Settings)
    val splitting =
      all.putObject("pre_tokenizer").put("type", "ByteLevel").put("trim_offsets", true)
    splitting.put("add_prefix_space", settings.flag("add_prefix_space", false))
    val model = all.putObject("model").put("type", "BPE")
    model.replace("vocab", files.json(Symbols).node)
    val merges = model.putArray("merges")
    lines(files, Merges).filterNot(_.startsWith("#version")).foreach(merges.add(_))
  }

  private def lines(files: ModelFiles, name: String): Seq[String] =
    new String(files.bytes(name), UTF_8).stripPrefix(0xfeff.toChar.toString).split("\r?\n").toSeq
}

package firesteel.pretrained

import com.fasterxml.jackson.databind.JsonNode
import com.fasterxml.jackson.databind.node.ObjectNode

import firesteel.pretrained.families.TextFamily
import firesteel.pretrained.files.{Config, ModelFiles}

/**
 * A tokenizer class of `transformers`. Most take only the vocabulary from a `tokenizer.json`, and
 * build all else from their settings.
 *
 * @param tokens the special token of each role, where the settings name none
 * @param hasTypes whether it tells a model which text of a pair each token is from
 */
private[pretrained] sealed abstract class TokenizerClass(
    val tokens: Map[String, String],
    val hasTypes: Boolean) {

  /** The files that may stand in for a `tokenizer.json`. */
  def olderFiles: Seq[String] = Nil

  /** The `tokenizer.json` that the class would save, apart from its added tokens and their ids. */
  def described(stored: JsonNode, settings: Config): ObjectNode

  /** The post-processor's type, and the roles of the tokens that open and close a text. */
  def frame: Option[(String, String, String)]

  protected final def started(stored: JsonNode, kind: String, settings: Config): ObjectNode = {
    val model = stored.path("model")
    val found = if (model.path("vocab").isArray) "Unigram"
    else if (model.has("merges")) "BPE" else "WordPiece"
    require(
      found == kind && model.has("vocab"),
      s"The tokenizer_class that goes with the ${settings.source} needs a $kind vocabulary, and the " +
        "model has none. If its tokenizer.json is right, set that key to PreTrainedTokenizerFast.")
    val all = ModelFiles.mapper.createObjectNode().put("version", "1.0")
    all.putObject("model").put("type", kind).replace("vocab", model.get("vocab"))
    all
  }
}

private[pretrained] object TokenizerClass {
  val Key: String = "tokenizer_class"

  /** It runs a `tokenizer.json` as it is. */
  val Generic: String = "PreTrainedTokenizerFast"

  private val OfBert: Map[String, String] =
    Seq("unk", "sep", "pad", "cls", "mask").map(role =>
      role -> s"[$role]".toUpperCase(java.util.Locale.ROOT)).toMap

  private val OfRoberta: Map[String, String] =
    Map("bos" -> "<s>", "eos" -> "</s>", "sep" -> "</s>", "cls" -> "<s>") ++
      Seq("unk", "pad", "mask").map(role => role -> s"<$role>")

  private val ByName: Map[String, TokenizerClass] = Map(
    "BertTokenizer" -> new WordPieces(OfBert, hasTypes = true, "BertProcessing"),
    "DistilBertTokenizer" -> new WordPieces(OfBert, hasTypes = false, "BertProcessing"),
    "MPNetTokenizer" -> new WordPieces(
      OfRoberta.updated("unk", "[UNK]"),
      hasTypes = false,
      "RobertaProcessing"),
    "RobertaTokenizer" -> new BytePairs,
    "XLMRobertaTokenizer" -> new Unigrams,
    "PreTrainedTokenizer" -> new AsStored,
    "TokenizersBackend" -> new AsStored)

  def of(settings: Config, family: TextFamily): TokenizerClass = {
    val stating = if (settings.has(Key)) settings else family.config
    // Others, such as the Japanese one, split words by code of their own.
    ByName.getOrElse(
      stating.text(Key, family.tokenizerName).stripSuffix("Fast"),
      stating.refuse(Key, ByName.keys.toSeq.sorted))
  }

  private final class AsStored extends TokenizerClass(Map.empty, hasTypes = false) {
    override def frame: Option[(String, String, String)] = None

    override def described(stored: JsonNode, settings: Config): ObjectNode =
      new Config(settings.source, stored).copied
  }

  private final class WordPieces(usual: Map[String, String], hasTypes: Boolean, processor: String)
      extends TokenizerClass(usual, hasTypes) {
    override def olderFiles: Seq[String] = Seq(Vocabularies.Pieces)
    override def frame: Option[(String, String, String)] = Some((processor, "cls", "sep"))

    override def described(stored: JsonNode, settings: Config): ObjectNode = {
      val all = started(stored, "WordPiece", settings)
      val model =
        all.withObject("/model").put("unk_token", AddedTokens.named(settings, tokens, "unk"))
      model.put("continuing_subword_prefix", "##").put("max_input_chars_per_word", 100)
      val lowers = settings.flag("do_lower_case", true)
      val cleaning =
        all.putObject("normalizer").put("type", "BertNormalizer").put("clean_text", true)
      cleaning.put("lowercase", lowers).put("strip_accents", settings.flag("strip_accents", lowers))
      cleaning.put("handle_chinese_chars", settings.flag("tokenize_chinese_chars", true))
      all.putObject("pre_tokenizer").put("type", "BertPreTokenizer")
      all.putObject("decoder").put("type", "WordPiece").put("prefix", "##").put("cleanup", true)
      all
    }
  }

  private final class BytePairs extends TokenizerClass(OfRoberta, hasTypes = false) {
    override def olderFiles: Seq[String] = Seq(Vocabularies.Symbols, Vocabularies.Merges)
    override def frame: Option[(String, String, String)] = Some(("RobertaProcessing", "cls", "sep"))

    override def described(stored: JsonNode, settings: Config): ObjectNode = {
      val all = started(stored, "BPE", settings)
      all.withObject("/model").replace("merges", stored.at("/model/merges"))
      for (step <- Seq("pre_tokenizer", "decoder")) {
        val bytes = all.putObject(step).put("type", "ByteLevel").put("trim_offsets", true)
        bytes.put("add_prefix_space", settings.flag("add_prefix_space", false))
      }
      all
    }
  }

  private final class Unigrams extends TokenizerClass(OfRoberta, hasTypes = false) {
    override def frame: Option[(String, String, String)] = Some(("RobertaProcessing", "bos", "eos"))

    override def described(stored: JsonNode, settings: Config): ObjectNode = {
      val all = started(stored, "Unigram", settings)
      all.withObject("/model").put("unk_id", 3)
      val normalizer = new Config(settings.source, stored.path("normalizer"))
      (normalizer +: normalizer.within("normalizers").items).find(_.text(
        "type",
        "") == "Precompiled")
        .foreach(step => all.replace("normalizer", step.node))
      // Unlike an absent key, a null turns it off.
      val marksStart = settings.flag("add_prefix_space", !settings.node.has("add_prefix_space"))
      val spaces = all.putObject("decoder").put("type", "Metaspace").put("replacement", "▁")
      spaces.put("prepend_scheme", if (marksStart) "always" else "never")
      val steps = all.putObject("pre_tokenizer").put("type", "Sequence").putArray("pretokenizers")
      steps.addObject().put("type", "WhitespaceSplit")
      steps.add(spaces)
      all
    }
  }
}

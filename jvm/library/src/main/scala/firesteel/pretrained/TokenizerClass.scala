package firesteel.pretrained

import java.util.Locale

import firesteel.pretrained.TokenizerSpec._
import firesteel.pretrained.families.TextFamily
import firesteel.pretrained.files.Config

/**
 * What a tokenizer class of `transformers` makes of a model's files. Most classes take only the
 * vocabulary from a `tokenizer.json`, and build everything else from `tokenizer_config.json`, which
 * the code here calls the settings.
 *
 * @param defaultTokens the special token for each role, such as `cls`, if the settings name none
 * @param sendsTypeIds whether it tells the model which text of a pair each token is from
 */
private[pretrained] sealed abstract class TokenizerClass(
    val defaultTokens: Map[String, String],
    val sendsTypeIds: Boolean) {

  /** The files that it reads if the model has no `tokenizer.json`. */
  def vocabularyFiles: Seq[String] = Nil

  /** The roles of the special tokens that it puts before and after a text, unless it is generic. */
  def templateRoles: Option[(String, String)] = Some("cls" -> "sep")

  /** Whether it joins a pair of texts as RoBERTa does, and not as BERT does. */
  def joinsLikeRoberta: Boolean = true

  /** `tokenizerJson` is empty if the model has no such file. */
  def pipeline(vocabulary: TokenVocabulary, tokenizerJson: Config, settings: Config): Pipeline

  protected final def expect(
      algorithm: String,
      vocabulary: TokenVocabulary,
      settings: Config): Unit =
    require(
      vocabulary.algorithm == algorithm,
      s"The tokenizer_class that goes with the ${settings.source} needs a $algorithm vocabulary, and the " +
        "model has none. If its tokenizer.json is right, set that key to PreTrainedTokenizerFast.")
}

private[pretrained] object TokenizerClass {
  val Key: String = "tokenizer_class"

  /** The class that runs a `tokenizer.json` as it is. */
  val GenericName: String = "PreTrainedTokenizerFast"

  private val BertTokens: Map[String, String] = Seq("unk", "sep", "pad", "cls", "mask")
    .map(role => role -> s"[$role]".toUpperCase(Locale.ROOT))
    .toMap

  private val RobertaTokens: Map[String, String] =
    Map("bos" -> "<s>", "eos" -> "</s>", "sep" -> "</s>", "cls" -> "<s>") ++
      Seq("unk", "pad", "mask").map(role => role -> s"<$role>")

  private val ByName: Map[String, TokenizerClass] = Map(
    "BertTokenizer" -> new WordPieceClass(BertTokens, typeIds = true, joinsLikeRoberta = false),
    "DistilBertTokenizer" ->
      new WordPieceClass(BertTokens, typeIds = false, joinsLikeRoberta = false),
    "MPNetTokenizer" -> new WordPieceClass(
      RobertaTokens.updated("unk", "[UNK]"),
      typeIds = false,
      joinsLikeRoberta = true),
    "RobertaTokenizer" -> new RobertaClass,
    "XLMRobertaTokenizer" -> new XlmRobertaClass,
    "PreTrainedTokenizer" -> new GenericClass,
    "TokenizersBackend" -> new GenericClass)

  /** The class that the settings name, or else `config.json`, or else the family's usual one. */
  def of(settings: Config, family: TextFamily): TokenizerClass = {
    val config = if (settings.has(Key)) settings else family.config
    // Other classes, such as the Japanese one, split words with Python code of their own.
    ByName.getOrElse(
      config.text(Key, family.tokenizerName).stripSuffix("Fast"),
      config.refuse(Key, ByName.keys.toSeq.sorted))
  }

  private final class GenericClass extends TokenizerClass(Map.empty, sendsTypeIds = false) {
    override def templateRoles: Option[(String, String)] = None

    override def pipeline(vocabulary: TokenVocabulary, json: Config, settings: Config): Pipeline = {
      // `AddedTokens` merges the file's added tokens with those of the settings.
      val tokenizer = json.copied
      tokenizer.remove(AddedTokens.TokenizerJsonKey)
      Stored(tokenizer)
    }
  }

  private final class WordPieceClass(
      tokens: Map[String, String],
      typeIds: Boolean,
      override val joinsLikeRoberta: Boolean)
      extends TokenizerClass(tokens, typeIds) {
    override def vocabularyFiles: Seq[String] = Seq(TokenVocabulary.VocabTxt)

    override def pipeline(vocabulary: TokenVocabulary, json: Config, settings: Config): Pipeline = {
      expect("WordPiece", vocabulary, settings)
      val lowercase = settings.flag("do_lower_case", true)
      WordPiece(
        vocabulary.tokens,
        unknownToken = AddedTokens.withRole("unk", settings, defaultTokens),
        lowercase = lowercase,
        stripAccents = settings.flag("strip_accents", lowercase),
        splitChineseCharacters = settings.flag("tokenize_chinese_chars", true))
    }
  }

  private final class RobertaClass extends TokenizerClass(RobertaTokens, sendsTypeIds = false) {
    override def vocabularyFiles: Seq[String] =
      Seq(TokenVocabulary.VocabJson, TokenVocabulary.MergesTxt)

    override def pipeline(vocabulary: TokenVocabulary, json: Config, settings: Config): Pipeline = {
      expect("BPE", vocabulary, settings)
      val addPrefixSpace = settings.flag("add_prefix_space", false)
      ByteLevelBpe(vocabulary.tokens, vocabulary.merges.get, addPrefixSpace)
    }
  }

  private final class XlmRobertaClass extends TokenizerClass(RobertaTokens, sendsTypeIds = false) {
    override def templateRoles: Option[(String, String)] = Some("bos" -> "eos")

    override def pipeline(vocabulary: TokenVocabulary, json: Config, settings: Config): Pipeline = {
      expect("Unigram", vocabulary, settings)
      // Of the file's normalizers, the class keeps only SentencePiece's table of characters.
      val normalizer = json.within("normalizer")
      val steps = normalizer +: normalizer.within("normalizers").items
      val precompiled = steps.find(_.text("type", "") == "Precompiled")
      // The space is added if the key is absent, but not if it is null.
      val addPrefixSpace = settings.flag("add_prefix_space", !settings.node.has("add_prefix_space"))
      Unigram(vocabulary.tokens, precompiled.map(_.node), addPrefixSpace)
    }
  }
}

package firesteel.data

import java.util.UUID

import scala.util.Random

import org.apache.spark.unsafe.types.UTF8String

import firesteel.{Json, Suite}

/** Holds the shortcut for plain ASCII in `native/text/ascii.rs` to the `tokenizers` crate. */
class TokenizerSuite extends Suite {
  private val special: Seq[String] = Seq("[UNK]", "[CLS]", "[SEP]")
  private val letters: Seq[String] = Seq("a", "b", "A", "e", "é", "7", "ab", "bb", "中")
  private val marks: Seq[String] =
    (33 until 127).map(_.toChar).filterNot(_.isLetterOrDigit).map(_.toString)
  private val vocabulary: Seq[String] = special ++ letters ++ letters.map("##" + _) ++ marks

  /** What texts are made of, with control characters, rare spaces and a word that is too long. */
  private val pieces: Seq[String] = special ++ letters ++ letters ++ Seq.fill(12)(" ") ++
    Seq("<b>", "<B>", "z", "É", "a" * 101, "\t", "\n", "\r") ++
    Seq(0, 11, 12, 127, 0x85, 0xa0, 0x301, 0x2019).map(_.toChar.toString)

  /** The shortcut does not recognise a normalizer inside a sequence, which changes no token. */
  private def tokenizer(
      lowercase: Boolean,
      added: String,
      truncatesLeft: Boolean,
      hasShortcut: Boolean): Tokenizer = {
    val bert =
      s"""{"type": "BertNormalizer", "clean_text": true, "handle_chinese_chars": true, "lowercase": $lowercase}"""
    val normalizer = if (hasShortcut) bert else s"""{"type": "Sequence", "normalizers": [$bert]}"""
    val addedTokens = (special.zipWithIndex :+ (added -> vocabulary.length)).map {
      case (text, id) =>
        s"""{"id": $id, "content": "$text", "single_word": false, "lstrip": true, "rstrip": false,
           "normalized": ${text == added}, "special": false}"""
    }
    val ids = Json.mapper.createObjectNode()
    for ((token, id) <- vocabulary.zipWithIndex) ids.put(token, id)
    val json = s"""{
      "normalizer": $normalizer,
      "added_tokens": [${addedTokens.mkString(",")}],
      "pre_tokenizer": {"type": "BertPreTokenizer"},
      "post_processor": {"type": "BertProcessing", "sep": ["[SEP]", 2], "cls": ["[CLS]", 1]},
      "model": {"type": "WordPiece", "unk_token": "[UNK]", "continuing_subword_prefix": "##",
                "max_input_chars_per_word": 100, "vocab": $ids}}"""
    new Tokenizer(UUID.randomUUID(), truncatesLeft, () => json.getBytes("UTF-8"))
  }

  test("the shortcut for ASCII changes no token of any text or pair, however it is truncated") {
    val random = new Random(1)
    def pick(from: Seq[String]): String = from(random.nextInt(from.length))
    def text(): UTF8String = UTF8String.fromString(
      Seq.fill(random.nextInt(60))(pick(if (random.nextInt(8) == 0) marks else pieces)).mkString)
    for {
      lowercase <- Seq(true, false)
      added <- Seq("<b>", "ba", "<b> a")
      truncatesLeft <- Seq(true, false)
    } {
      val both = Seq(true, false).map(tokenizer(lowercase, added, truncatesLeft, _))
      for (_ <- 1 to 300) {
        val (first, second) = (text(), if (random.nextBoolean()) text() else null)
        val limit = 4 + random.nextInt(50)
        val found = both.map(_(first, second, limit))
          .map(tokens => (tokens.ids.toSeq, tokens.types.toSeq, tokens.isTruncated))
        assert(found.head == found.last, s"for '$first' and '$second' in $limit tokens")
      }
    }
  }
}

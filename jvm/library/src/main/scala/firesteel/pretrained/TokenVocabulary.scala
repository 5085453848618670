package firesteel.pretrained

import java.io.IOException
import java.nio.ByteBuffer
import java.nio.charset.CharacterCodingException
import java.nio.charset.StandardCharsets.UTF_8

import com.fasterxml.jackson.databind.JsonNode

import firesteel.Json
import firesteel.pretrained.files.{Config, ModelFiles}

/**
 * The vocabulary of a tokenizer.
 *
 * @param tokens an object from tokens to ids or, for Unigram, a list of tokens with their scores
 * @param merges for BPE, the pairs of tokens that are merged, in order of priority
 */
private[pretrained] final class TokenVocabulary(
    val tokens: JsonNode,
    val merges: Option[Seq[Array[String]]]) {

  /** The algorithm that it is for, as a `tokenizer.json` names it. */
  def algorithm: String =
    if (tokens.isArray) "Unigram"
    else if (!tokens.isObject) "none"
    else if (merges.nonEmpty) "BPE"
    else "WordPiece"
}

/**
 * Reads a vocabulary from a `tokenizer.json`, or from the files that older models have instead. A
 * text file that is cut short still parses, so those files are checked against each other.
 */
private[pretrained] object TokenVocabulary {
  val VocabTxt: String = "vocab.txt"
  val VocabJson: String = "vocab.json"
  val MergesTxt: String = "merges.txt"

  /** The sizes of Google's BERT vocabularies. Some models pad their embeddings beyond these. */
  private val BertSizes: Set[Int] = Set(21128, 28996, 30522, 105879, 119547)

  /** `tokenizerJson` is empty if the model has no such file. */
  def read(files: ModelFiles, tokenizerJson: Config): TokenVocabulary =
    if (files.has(TokenizerFiles.TokenizerJson)) {
      val model = tokenizerJson.within("model")
      // Older files write a merge as one string, and newer ones as a list of two.
      def merges: Seq[Array[String]] = model.within("merges").items.map { merge =>
        if (merge.node.isTextual) merge.node.asText.split(' ')
        else merge.items.map(_.node.asText).toArray
      }
      new TokenVocabulary(model.node.path("vocab"), if (model.has("merges")) Some(merges) else None)
    } else if (files.has(VocabTxt)) {
      val ids = Json.mapper.createObjectNode()
      for ((token, id) <- lines(files, VocabTxt).zipWithIndex) ids.put(token, id)
      new TokenVocabulary(ids, None)
    } else if (files.has(VocabJson)) readBpe(files)
    else {
      throw new IOException(
        s"The model '${files.model}' has no ${TokenizerFiles.TokenizerJson}, nor a $VocabTxt or $VocabJson that " +
          "its tokenizer_class reads. Save its tokenizer into the folder with save_pretrained.")
    }

  /** Refuses a `vocab.txt` that, with the added tokens, has fewer tokens than the model embeds. */
  def checkSize(files: ModelFiles, addedIds: Iterable[Int], embeddings: Int): Unit =
    if (files.has(VocabTxt)) {
      val count = addedIds.map(_ + 1).foldLeft(lines(files, VocabTxt).length)(_ max _)
      // Embeddings may be padded to a multiple of 8, 64 or 128 rows, which is no sign of damage.
      val isPadded = BertSizes(count) && embeddings % 8 == 0 && embeddings - count < 128
      if (count < embeddings && !isPadded)
        refuse(files, VocabTxt, s"gives $count tokens, but the model's vocab_size is $embeddings")
    }

  private def readBpe(files: ModelFiles): TokenVocabulary = {
    val ids = files.json(VocabJson)
    val merges = lines(files, MergesTxt)
      .filterNot(line => line.startsWith("#version") || line.isEmpty)
      .map(_.split(' '))
    val isMerged = merges.map(_.mkString).toSet
    def isTwoTokens(token: String): Boolean =
      (1 until token.length).exists(at => ids.has(token.take(at)) && ids.has(token.drop(at)))
    // Special tokens are in brackets, and no merge makes them.
    def lacksMerge(token: String): Boolean =
      !isMerged(token) && !token.matches("<.+>|\\[.+]") && isTwoTokens(token)
    for (token <- ids.keys.find(lacksMerge))
      refuse(files, MergesTxt, s"has no line that makes '$token', which is in $VocabJson")
    new TokenVocabulary(ids.node, Some(merges))
  }

  private def refuse(files: ModelFiles, name: String, problem: String): Nothing =
    throw new IOException(
      s"The $name of '${files.model}' $problem, so it seems to be cut short. Copy it again or, if it " +
        s"is whole, save the tokenizer with save_pretrained, which writes a ${TokenizerFiles.TokenizerJson}.")

  private def lines(files: ModelFiles, name: String): Seq[String] = {
    val text =
      try UTF_8.newDecoder.decode(ByteBuffer.wrap(files.bytes(name))).toString
      catch {
        case _: CharacterCodingException =>
          throw new IOException(
            s"The $name of '${files.model}' is cut short, or is not UTF-8. Copy it again, or save it as UTF-8.")
      }
    val byteOrderMark = 0xfeff.toChar.toString
    text.stripPrefix(byteOrderMark).split('\n').toVector.map(_.stripTrailing)
  }
}

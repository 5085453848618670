package firesteel.pretrained

import java.io.IOException
import java.nio.ByteBuffer
import java.nio.charset.CharacterCodingException
import java.nio.charset.StandardCharsets.UTF_8

import com.fasterxml.jackson.databind.node.ObjectNode

import firesteel.pretrained.files.{Config, ModelFiles}

/** The files that older models have in place of a `tokenizer.json`. Plain text does not show a cut. */
private[pretrained] object Vocabularies {
  val Pieces: String = "vocab.txt"
  val Symbols: String = "vocab.json"
  val Merges: String = "merges.txt"

  /** Of Google's BERT vocabularies. Some models pad their embeddings for one to a round number. */
  private val BertSizes: Set[Int] = Set(21128, 28996, 30522, 105879, 119547)

  /** As much of a `tokenizer.json` as they hold. */
  def described(files: ModelFiles): Config = {
    val all = ModelFiles.mapper.createObjectNode()
    val model = all.putObject("model")
    if (files.has(Pieces)) {
      val vocabulary = model.putObject("vocab")
      for ((piece, id) <- lines(files, Pieces).zipWithIndex) vocabulary.put(piece, id)
    } else if (files.has(Symbols)) bytePairs(files, model)
    else {
      throw new IOException(
        s"The model '${files.model}' has no ${TokenizerFiles.Whole}, nor a $Pieces or $Symbols that " +
          "its tokenizer_class reads. Save its tokenizer into the folder with save_pretrained.")
    }
    new Config(s"vocabulary of '${files.model}'", all)
  }

  /** Refuses a `vocab.txt` that, with the added tokens, falls short of the model's embeddings. */
  def checkPieces(files: ModelFiles, addedIds: Seq[Int], embeddings: Int): Unit =
    if (files.has(Pieces)) {
      val count = (lines(files, Pieces).length +: addedIds.map(_ + 1)).max
      val isPadded = BertSizes(count) && embeddings % 8 == 0 && embeddings - count < 128
      if (count < embeddings && !isPadded)
        refuse(files, Pieces, s"gives $count tokens, but the model's vocab_size is $embeddings")
    }

  private def bytePairs(files: ModelFiles, model: ObjectNode): Unit = {
    val symbols = files.json(Symbols)
    val pairs = lines(files, Merges).filterNot(line => line.startsWith("#version") || line.isEmpty)
    val isMade = pairs.map(_.replace(" ", "")).toSet
    def isPair(symbol: String): Boolean =
      (1 until symbol.length).exists(at =>
        symbols.has(symbol.take(at)) && symbols.has(symbol.drop(at)))
    // Special tokens are in brackets, and come from no merge.
    for (symbol <- symbols.keys.find(symbol =>
        !isMade(symbol) && !symbol.matches("<.+>|\\[.+]") && isPair(symbol)))
      refuse(files, Merges, s"has no line that makes '$symbol', which is in $Symbols")
    model.replace("vocab", symbols.node)
    val merges = model.putArray("merges")
    pairs.foreach(merges.add(_))
  }

  private def refuse(
      files: ModelFiles,
      name: String,
      problem: String): Nothing = throw new IOException(
    s"The $name of '${files.model}' $problem, so it seems to be cut short. Copy it again or, if it " +
      s"is whole, save the tokenizer with save_pretrained, which writes a ${TokenizerFiles.Whole}.")

  private def lines(files: ModelFiles, name: String): Seq[String] = {
    val text =
      try UTF_8.newDecoder.decode(ByteBuffer.wrap(files.bytes(name))).toString
      catch {
        case _: CharacterCodingException =>
          throw new IOException(
            s"The $name of '${files.model}' is cut short, or is not UTF-8. Copy it again, or save it as UTF-8.")
      }
    text.stripPrefix(0xfeff.toChar.toString).split('\n').toVector.map(_.stripTrailing)
  }
}

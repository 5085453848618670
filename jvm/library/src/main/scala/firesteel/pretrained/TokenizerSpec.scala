package firesteel.pretrained

import com.fasterxml.jackson.annotation.{JsonTypeInfo, JsonTypeName}
import com.fasterxml.jackson.databind.annotation.JsonNaming
import com.fasterxml.jackson.databind.{JsonNode, PropertyNamingStrategies}

import firesteel.Json
import firesteel.bridge.Native

/**
 * Marks a class that is sent as JSON to the native tokenizer builder. Jackson writes its fields in
 * snake case, as the Rust type of the same name expects them.
 */
@JsonNaming(classOf[PropertyNamingStrategies.SnakeCaseStrategy])
private[pretrained] sealed trait SentToBuilder

/**
 * Describes a tokenizer to `native/text/builder.rs`, which documents the fields and makes the
 * tokenizer with the builders of the `tokenizers` crate.
 *
 * @param template None if the pipeline brings its own
 */
private[pretrained] final case class TokenizerSpec(
    pipeline: TokenizerSpec.Pipeline,
    addedTokens: Seq[TokenizerSpec.AddedToken],
    template: Option[TokenizerSpec.Template],
    lowercaseFirst: Boolean)
    extends SentToBuilder {

  /** Returns the bytes of a `tokenizer.json`. */
  def build(): Array[Byte] = Native.api.buildTokenizer(Json.mapper.writeValueAsBytes(this))
}

private[pretrained] object TokenizerSpec {

  /** How a text is normalised and split into tokens. `Stored` runs a `tokenizer.json` as it is. */
  @JsonTypeInfo(use = JsonTypeInfo.Id.NAME, include = JsonTypeInfo.As.WRAPPER_OBJECT)
  sealed trait Pipeline extends SentToBuilder

  @JsonTypeName("WordPiece")
  final case class WordPiece(
      vocabulary: JsonNode,
      unknownToken: String,
      lowercase: Boolean,
      stripAccents: Boolean,
      splitChineseCharacters: Boolean)
      extends Pipeline

  @JsonTypeName("ByteLevelBpe")
  final case class ByteLevelBpe(
      vocabulary: JsonNode,
      merges: Seq[Array[String]],
      addPrefixSpace: Boolean)
      extends Pipeline

  @JsonTypeName("Unigram")
  final case class Unigram(
      vocabulary: JsonNode,
      normalizer: Option[JsonNode],
      addPrefixSpace: Boolean)
      extends Pipeline

  @JsonTypeName("Stored")
  final case class Stored(tokenizer: JsonNode) extends Pipeline

  /** The fields are those of `AddedToken` in `transformers`. */
  final case class AddedToken(
      content: String,
      singleWord: Boolean,
      lstrip: Boolean,
      rstrip: Boolean,
      normalized: Boolean,
      special: Boolean)
      extends SentToBuilder

  /** The special tokens around a text, and whether a pair of texts is joined as in RoBERTa. */
  final case class Template(startToken: String, endToken: String, robertaStyle: Boolean)
      extends SentToBuilder
}

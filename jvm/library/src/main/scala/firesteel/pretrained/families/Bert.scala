package firesteel.pretrained.families

import firesteel.nn.{Embedding, Module, PositionEmbedding, Tanh}
import firesteel.pretrained.files.Config

/**
 * BERT (Devlin et al., 2018), of which the other text families are variants. The defaults are those
 * of `transformers`, and `KeyMap` explains the rules that rename tensors.
 */
private[firesteel] class Bert(file: Config) extends TextFamily(file) {
  override def encoder: EncoderConfig = EncoderConfig.of(config, eps = 1e-12, dropout = 0.1)

  override def words: Embedding =
    Embedding(config.size("vocab_size", 30522), encoder.width).withPaddingIndex(padding)

  override def positions: PositionEmbedding = PositionEmbedding(positionCount)
  override def typeCount: Int = config.size("type_vocab_size", 2)

  override def tokenizerName: String = "BertTokenizer"
  override def prefix: String = "bert."
  override def classifierName: String = "BertForSequenceClassification"
  override def headActivation: Option[Module] = Some(Tanh())

  override def backboneNames: Seq[(String, String)] = Bert.EmbeddingNames ++ Seq(
    "layers.#.self_attn.in_proj" -> "encoder.layer.#.attention.self.{query,key,value}",
    "layers.#.self_attn.out_proj" -> "encoder.layer.#.attention.output.dense",
    "layers.#.norm1" -> "encoder.layer.#.attention.output.LayerNorm",
    "layers.#.linear1" -> "encoder.layer.#.intermediate.dense",
    "layers.#.linear2" -> "encoder.layer.#.output.dense",
    "layers.#.norm2" -> "encoder.layer.#.output.LayerNorm")

  override def headNames: Seq[(String, String)] = Seq("dense" -> "bert.pooler.dense")

  protected def padding: Int = config.index("pad_token_id", 0)
  protected final def positionCount: Int = config.size("max_position_embeddings", 512)
}

private[firesteel] object Bert {
  val EmbeddingNames: Seq[(String, String)] = Seq(
    "embeddings.words" -> "embeddings.word_embeddings",
    "embeddings.types" -> "embeddings.token_type_embeddings",
    "embeddings.positions" -> "embeddings.position_embeddings",
    "embeddings.norm" -> "embeddings.LayerNorm")
}

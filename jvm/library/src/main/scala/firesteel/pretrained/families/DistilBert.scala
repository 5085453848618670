package firesteel.pretrained.families

import firesteel.nn.{Module, ReLU}
import firesteel.pretrained.files.Config

/**
 * DistilBERT (Sanh et al., 2019). It is BERT without token types, under other config keys and
 * tensor names.
 */
private[firesteel] final class DistilBert(file: Config) extends Bert(file) {
  override def encoder: EncoderConfig = EncoderConfig(
    config.size("dim", 768),
    config.size("n_layers", 6),
    config.size("n_heads", 12),
    config.size("hidden_dim", 3072),
    EncoderConfig.activation(config, "activation"),
    eps = 1e-12,
    config.number("dropout", 0.1),
    config.number("attention_dropout", 0.1),
    dropsAfterAttention = false)

  override def typeCount: Int = 0

  override def depthKey: String = "n_layers"
  override def prefix: String = "distilbert."
  override def classifierName: String = "DistilBertForSequenceClassification"
  override def headActivation: Option[Module] = Some(ReLU())

  override def backboneNames: Seq[(String, String)] = Bert.EmbeddingNames ++ Seq(
    "layers.#.self_attn.in_proj" -> "transformer.layer.#.attention.{q_lin,k_lin,v_lin}",
    "layers.#.self_attn.out_proj" -> "transformer.layer.#.attention.out_lin",
    "layers.#.norm1" -> "transformer.layer.#.sa_layer_norm",
    "layers.#.linear1" -> "transformer.layer.#.ffn.lin1",
    "layers.#.linear2" -> "transformer.layer.#.ffn.lin2",
    "layers.#.norm2" -> "transformer.layer.#.output_layer_norm")

  override def headNames: Seq[(String, String)] = Seq("dense" -> "pre_classifier")
}

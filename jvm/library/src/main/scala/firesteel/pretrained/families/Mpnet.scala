package firesteel.pretrained.families

import firesteel.pretrained.files.Config

/**
 * MPNet (Song et al., 2020). It is like RoBERTa, with a bias for relative positions in its
 * attention.
 */
private[firesteel] final class Mpnet(file: Config) extends Roberta(file, "MPNet") {
  // `transformers` always uses 32 buckets and a padding id of 1, whatever the config says.
  config.expect("relative_attention_num_buckets", "32")
  override protected def padding: Int = 1

  override def encoder: EncoderConfig = super.encoder.copy(positionBuckets = Some(32))
  override def typeCount: Int = 0
  override def prefix: String = "mpnet."

  override def backboneNames: Seq[(String, String)] = Seq(
    "distances" -> "encoder.relative_attention_bias",
    "layers.#.self_attn.in_proj" -> "encoder.layer.#.attention.attn.{q,k,v}",
    "layers.#.self_attn.out_proj" -> "encoder.layer.#.attention.attn.o",
    "layers.#.norm1" -> "encoder.layer.#.attention.LayerNorm") ++ super.backboneNames
}

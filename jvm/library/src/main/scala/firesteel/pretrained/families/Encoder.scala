package firesteel.pretrained.families

import firesteel.nn._
import firesteel.pretrained.files.Config

/**
 * A transformer's layers, under the names that PyTorch's `TransformerEncoderLayer` gives their
 * parts.
 *
 * @param normsFirst whether each branch starts with its layer norm, and one more ends the stack
 * @param scalesBranches whether each branch ends in learned factors
 * @param buckets of the distances by which attention is biased, if it is
 */
private[firesteel] final case class Encoder(
    width: Int,
    depth: Int,
    heads: Int,
    inner: Int,
    activation: Module,
    eps: Double,
    dropout: Double,
    attentionDropout: Double,
    normsFirst: Boolean = false,
    scalesBranches: Boolean = false,
    dropsAfterAttention: Boolean = true,
    buckets: Option[Int] = None) {
  require(
    depth <= Encoder.MaxDepth,
    s"A model may have up to ${Encoder.MaxDepth} layers, not $depth.")

  def dropped(training: Boolean): Module =
    if (training && dropout > 0) Dropout(dropout) else Identity()

  /** From a sequence to one vector, which has each of `pooling` in turn. */
  def pooled(pooling: Seq[PooledSteps], training: Boolean): Seq[Module] = {
    // No other step bears on the first once the last attention is past.
    val early = pooling == Seq(Encoder.First)
    val layers = (1 to depth).map(number => layer(training, early && number == depth))
    val norm = if (normsFirst) Seq(LayerNorm(eps).named("norm")) else Nil
    val late = if (early) Nil else Seq(Concat(pooling: _*).named("pooling"))
    Sequential(layers: _*).named("layers") +: (norm ++ late)
  }

  private def layer(training: Boolean, onlyFirst: Boolean): Module = {
    val hidden = if (training) attentionDropout else 0.0
    val kept = if (onlyFirst) Encoder.First else Identity()
    val (attention, afterAttention) = buckets match {
      case Some(count) =>
        (DistanceAttention(heads, hidden, count, s"${Family.Backbone}.distances"), kept)
      case None if onlyFirst => (FirstStepAttention(heads, hidden), Identity())
      case None => (MultiheadAttention(heads, hidden), Identity())
    }
    def residual(
        input: Graph.Node,
        shortcut: Graph.Node,
        number: Int,
        branch: Module*): Graph.Node = {
      val norm = LayerNorm(eps).named(s"norm$number")
      val scale = if (scalesBranches) Seq(LayerScale().named(s"scale$number")) else Nil
      val end = dropped(training && (number == 2 || dropsAfterAttention))
      val own = (if (normsFirst) input.into(norm) else input).into(branch ++ scale :+ end: _*)
      if (normsFirst) Graph.sum(own, shortcut) else Graph.sum(own, shortcut).into(norm)
    }
    val mixed =
      residual(Graph.input, Graph.input.into(kept), 1, attention.named("self_attn"), afterAttention)
    Graph(residual(
      mixed,
      mixed,
      2,
      Linear(inner).named("linear1"),
      activation,
      Linear(width).named("linear2")))
  }
}

private[firesteel] object Encoder {
  val First: PooledSteps = PooledSteps("first")

  private val MaxDepth: Int = 1000

  private val activations: Map[String, Module] =
    Map("gelu" -> GELU(), "relu" -> ReLU(), "silu" -> SiLU(), "swish" -> SiLU())

  def activation(config: Config, key: String): Module =
    activations.getOrElse(config.text(key, "gelu"), config.refuse(key, activations.keys.toSeq))

  /** From the keys that BERT has, and most others after it. */
  def of(config: Config, eps: Double, dropout: Double): Encoder = {
    config.expect("position_embedding_type", "absolute")
    config.expect("is_decoder", "false")
    config.expect("qkv_bias", "true")
    val width = config.size("hidden_size", 768)
    Encoder(
      width,
      config.size("num_hidden_layers", 12),
      config.size("num_attention_heads", 12),
      config.size("intermediate_size", 3072),
      activation(config, "hidden_act"),
      config.number("layer_norm_eps", eps),
      config.number("hidden_dropout_prob", dropout),
      config.number("attention_probs_dropout_prob", dropout))
  }
}

package firesteel.pretrained.families

import firesteel.nn._
import firesteel.pretrained.files.Config

/**
 * The settings of a transformer encoder, from which this builds its layers. Their parts have the
 * names that PyTorch's `TransformerEncoderLayer` uses.
 *
 * @param feedForwardWidth the width of each layer's feed-forward network
 * @param preNorm whether each residual branch starts with its layer norm, and one more norm ends
 *   the stack
 * @param layerScale whether each residual branch ends with a learned scale for each channel
 * @param dropsAfterAttention whether dropout also follows the attention's output, as it does the
 *   feed-forward network's
 * @param positionBuckets the number of buckets of relative positions that bias the attention, if
 *   any do
 */
private[firesteel] final case class EncoderConfig(
    width: Int,
    depth: Int,
    heads: Int,
    feedForwardWidth: Int,
    activation: Module,
    eps: Double,
    dropout: Double,
    attentionDropout: Double,
    preNorm: Boolean = false,
    layerScale: Boolean = false,
    dropsAfterAttention: Boolean = true,
    positionBuckets: Option[Int] = None) {
  require(
    depth <= EncoderConfig.MaxDepth,
    s"A model may have up to ${EncoderConfig.MaxDepth} layers, not $depth.")

  def dropoutLayer(training: Boolean): Module =
    if (training && dropout > 0) Dropout(dropout) else Identity()

  /** The whole encoder, from a sequence to one vector, which concatenates the results of `pooling`. */
  def pooled(pooling: Seq[PooledSteps], training: Boolean): Seq[Module] = {
    // If only the first token is pooled, the others can be dropped in the last layer's attention.
    val poolsOnlyFirst = pooling == Seq(EncoderConfig.First)
    val layers = (1 to depth).map(number => layer(training, poolsOnlyFirst && number == depth))
    val norm = if (preNorm) Seq(LayerNorm(eps).named("norm")) else Nil
    val poolingLayers = if (poolsOnlyFirst) Nil else Seq(Concat(pooling: _*).named("pooling"))
    Sequential(layers: _*).named("layers") +: (norm ++ poolingLayers)
  }

  private def layer(training: Boolean, onlyFirst: Boolean): Module = {
    val attentionRate = if (training) attentionDropout else 0.0
    val selection = if (onlyFirst) EncoderConfig.First else Identity()
    val (attention, afterAttention) = positionBuckets match {
      case Some(count) =>
        (DistanceAttention(heads, attentionRate, count, s"${Family.Backbone}.distances"), selection)
      case None if onlyFirst => (FirstStepAttention(heads, attentionRate), Identity())
      case None => (MultiheadAttention(heads, attentionRate), Identity())
    }
    def residual(
        input: Graph.Node,
        shortcut: Graph.Node,
        number: Int,
        branch: Module*): Graph.Node = {
      val norm = LayerNorm(eps).named(s"norm$number")
      val scale = if (layerScale) Seq(LayerScale().named(s"scale$number")) else Nil
      val end = dropoutLayer(training && (number == 2 || dropsAfterAttention))
      val output = (if (preNorm) input.into(norm) else input).into(branch ++ scale :+ end: _*)
      if (preNorm) Graph.sum(output, shortcut) else Graph.sum(output, shortcut).into(norm)
    }
    val attended =
      residual(
        Graph.input,
        Graph.input.into(selection),
        1,
        attention.named("self_attn"),
        afterAttention)
    Graph(residual(
      attended,
      attended,
      2,
      Linear(feedForwardWidth).named("linear1"),
      activation,
      Linear(width).named("linear2")))
  }
}

private[firesteel] object EncoderConfig {

  /** Pools a sequence by taking its first token, which is the class token. */
  val First: PooledSteps = PooledSteps("first")

  private val MaxDepth: Int = 1000

  private val activations: Map[String, Module] =
    Map("gelu" -> GELU(), "relu" -> ReLU(), "silu" -> SiLU(), "swish" -> SiLU())

  def activation(config: Config, key: String): Module =
    activations.getOrElse(config.text(key, "gelu"), config.refuse(key, activations.keys.toSeq))

  /**
   * Reads the config keys that BERT introduced and most later models use. `eps` and `dropout` are
   * defaults.
   */
  def of(config: Config, eps: Double, dropout: Double): EncoderConfig = {
    config.expect("position_embedding_type", "absolute")
    config.expect("is_decoder", "false")
    config.expect("qkv_bias", "true")
    val width = config.size("hidden_size", 768)
    EncoderConfig(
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

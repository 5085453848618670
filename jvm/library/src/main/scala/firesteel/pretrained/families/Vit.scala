package firesteel.pretrained.families

import firesteel.nn._
import firesteel.pretrained.files.Config

/**
 * The Vision Transformer (Dosovitskiy et al., 2020): an encoder over a class token and the image's
 * patches.
 */
private[firesteel] class Vit(file: Config) extends ImageFamily(file) {
  config.expect("num_channels", "3")

  def encoder: EncoderConfig =
    EncoderConfig.of(config, eps = 1e-12, dropout = 0).copy(preNorm = true)
  protected def pooling(forHead: Boolean): Seq[PooledSteps] = Seq(EncoderConfig.First)

  protected def patch: Int = config.size("patch_size", 16)
  protected final def side: Int = config.size("image_size", 224)

  protected def check(imageSize: Size2d): Unit =
    require(
      imageSize == Size2d(side, side),
      s"The ${config.source} has an image_size of $side, but its images are prepared at $imageSize. Make them agree.")

  final override def body(imageSize: Size2d, forHead: Boolean, training: Boolean): Seq[Module] = {
    check(imageSize)
    val embeddings = Sequential(
      Conv2d(encoder.width, patch, stride = patch).named("patches"),
      ImageSteps().named("steps"),
      PositionEmbedding(
        1 + (imageSize.height / patch) * (imageSize.width / patch)).named("positions"),
      encoder.dropoutLayer(training))
    embeddings.named("embeddings") +: encoder.pooled(pooling(forHead), training)
  }

  override def prefix: String = "vit."
  override def classifierName: String = "ViTForImageClassification"
  override def processorName: String = "ViT"
  override def stepSize: Double = 0.015 / encoder.width

  override def backboneNames: Seq[(String, String)] = Seq(
    "embeddings.patches" -> "embeddings.patch_embeddings.projection",
    "embeddings.steps.first" -> "embeddings.cls_token",
    "embeddings.positions.weight" -> "embeddings.position_embeddings",
    "layers.#.self_attn.in_proj" -> "encoder.layer.#.attention.attention.{query,key,value}",
    "layers.#.self_attn.out_proj" -> "encoder.layer.#.attention.output.dense",
    "layers.#.norm1" -> "encoder.layer.#.layernorm_before",
    "layers.#.linear1" -> "encoder.layer.#.intermediate.dense",
    "layers.#.linear2" -> "encoder.layer.#.output.dense",
    "layers.#.norm2" -> "encoder.layer.#.layernorm_after",
    "norm" -> "layernorm")

  override def headNames: Seq[(String, String)] = Nil

  override def storedName(loaded: String): String =
    renamings.foldLeft(loaded) { case (name, (pattern, stored)) =>
      name.replaceFirst(pattern, stored)
    }

  /** Pairs of a pattern in a loaded tensor's name, and what the model's file has in its place. */
  protected def renamings: Seq[(String, String)] = Vit.AttentionNames ++ Seq(
    "^layers" -> "encoder.layer",
    "mlp.fc1" -> "intermediate.dense",
    "mlp.fc2" -> "output.dense")

  override def storedShape(name: String, shape: Shape): Shape =
    if (name.endsWith("cls_token")) Shape(1, 1, shape.size)
    else if (name.endsWith("position_embeddings")) Shape(1 +: shape.sizes: _*)
    else shape
}

private object Vit {
  val AttentionNames: Seq[(String, String)] = Seq(
    "q_proj" -> "attention.query",
    "k_proj" -> "attention.key",
    "v_proj" -> "attention.value",
    "o_proj" -> "output.dense")
}

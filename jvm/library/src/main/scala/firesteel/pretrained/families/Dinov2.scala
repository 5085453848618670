package firesteel.pretrained.families

import firesteel.nn.{PooledSteps, Size2d}
import firesteel.pretrained.files.Config

/**
 * DINOv2 (Oquab et al., 2023), a ViT with layer scale. Its position embeddings are stored for
 * images of `image_size`, and are interpolated to the size that its processor gives.
 */
private[firesteel] final class Dinov2(file: Config) extends Vit(file) {
  config.expect("use_swiglu_ffn", "false")

  override def encoder: EncoderConfig = {
    val base = EncoderConfig.of(config, eps = 1e-6, dropout = 0)
    val feedForwardWidth = (base.width * config.number("mlp_ratio", 4)).toInt
    // We leave out its hidden dropout, which follows only the attention.
    base.copy(feedForwardWidth = feedForwardWidth, dropout = 0, preNorm = true, layerScale = true)
  }

  override protected def pooling(forHead: Boolean): Seq[PooledSteps] =
    if (forHead) Seq(EncoderConfig.First, PooledSteps("mean", leftOut = 1))
    else Seq(EncoderConfig.First)

  override protected def patch: Int = config.size("patch_size", 14)

  override protected def check(imageSize: Size2d): Unit =
    require(
      imageSize.height == imageSize.width,
      s"The ${config.source} is DINOv2's, which Firesteel runs on square images, not at $imageSize.")

  /** The number of patches along one side of the grid for which position embeddings are stored. */
  def storedGrid: Int = side / patch

  /** Its cosines fall below 0.999 on some images. */
  override def suitsBFloat16: Boolean = false

  override def prefix: String = "dinov2."
  override def classifierName: String = "Dinov2ForImageClassification"
  override def processorName: String = "Bit"

  /** As in the other transformers, a wider model is fine-tuned with smaller steps. */
  override def stepSize: Double = 0.004 / encoder.width

  override protected def renamings: Seq[(String, String)] = Vit.AttentionNames

  override def backboneNames: Seq[(String, String)] = Seq(
    "layers.#.norm#" -> "encoder.layer.#.norm#",
    "layers.#.linear#" -> "encoder.layer.#.mlp.fc#",
    "layers.#.scale#.weight" -> "encoder.layer.#.layer_scale#.lambda1") ++ super.backboneNames
}

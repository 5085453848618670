package firesteel.pretrained.families

import firesteel.nn.{PooledSteps, Size2d}
import firesteel.pretrained.files.Config

/** Its positions are stored for images of `image_size`, and are scaled to those that it gets. */
private[firesteel] final class Dinov2(file: Config) extends Vit(file) {
  config.expect("use_swiglu_ffn", "false")

  override def encoder: Encoder = {
    val plain = Encoder.of(config, eps = 1e-6, dropout = 0)
    val inner = (plain.width * config.number("mlp_ratio", 4)).toInt
    // Its dropout, where there is any, follows the attention alone.
    plain.copy(inner = inner, dropout = 0, normsFirst = true, scalesBranches = true)
  }

  override protected def pooling(forHead: Boolean): Seq[PooledSteps] =
    if (forHead) Seq(Encoder.First, PooledSteps("mean", leftOut = 1)) else Seq(Encoder.First)

  override protected def patch: Int = config.size("patch_size", 14)

  override protected def check(frame: Size2d): Unit =
    require(
      frame.height == frame.width,
      s"The ${config.source} is DINOv2's, which Firesteel runs on square images, not at $frame.")

  /** The patches along one side, for which positions are stored. */
  def storedGrid: Int = side / patch

  override def prefix: String = "dinov2."
  override def classifierName: String = "Dinov2ForImageClassification"
  override def processor: String = "Bit"
  override def stepSize: Double = 0.004 / encoder.width

  override protected def renamings: Seq[(String, String)] = Vit.AttentionNames

  override def backboneNames: Seq[(String, String)] = Seq(
    "layers.#.norm#" -> "encoder.layer.#.norm#",
    "layers.#.linear#" -> "encoder.layer.#.mlp.fc#",
    "layers.#.scale#.weight" -> "encoder.layer.#.layer_scale#.lambda1") ++ super.backboneNames
}

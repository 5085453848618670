package firesteel.pretrained.families

import firesteel.models.ResNet
import firesteel.nn.{Module, Size2d}
import firesteel.pretrained.files.Config

/** A model from timm. Our layers have timm's names, so only the classifier needs renaming. */
private[firesteel] abstract class TimmFamily(file: Config, classifier: String)
    extends ImageFamily(file) {
  config.expect("global_pool", "avg")

  protected final def architecture: String = config.text("architecture", "")

  protected final def arguments: Config = config.within("model_args")

  final override def depthKey: String = "architecture and model_args"
  final override def prefix: String = ""
  final override def classifierName: String = ""
  final override def backboneNames: Seq[(String, String)] = Nil
  final override def headNames: Seq[(String, String)] = Seq("classifier" -> classifier)
}

/** timm's ResNet, Wide ResNet and ResNeXt. */
private[firesteel] final class TimmResNet(file: Config) extends TimmFamily(file, "fc") {
  override def body(imageSize: Size2d, forHead: Boolean, training: Boolean): Seq[Module] = {
    val (depths, bottleneckFactor, groups) = TimmResNet.Variants(architecture)
    val planes = if (arguments.has("channels")) arguments.sizes("channels") else ResNet.Planes
    val blocks = if (arguments.has("layers")) arguments.sizes("layers") else depths
    ResNet.usual(blocks, bottleneckFactor, planes).copy(groups = groups).body
  }

  override def stepSize: Double = TimmResNet.StepSize
}

private[firesteel] object TimmResNet {

  /** The default learning rate for fine-tuning. */
  val StepSize: Double = 2e-4

  /**
   * For each architecture: the blocks in each stage, the width factor of its bottlenecks if it has
   * any, and the groups of their convolutions.
   */
  val Variants: Map[String, (Seq[Int], Option[Int], Int)] = Map(
    "resnet18" -> ((Seq(2, 2, 2, 2), None, 1)),
    "resnet26" -> ((Seq(2, 2, 2, 2), Some(1), 1)),
    "resnet34" -> ((Seq(3, 4, 6, 3), None, 1)),
    "resnet50" -> ((Seq(3, 4, 6, 3), Some(1), 1)),
    "resnet101" -> ((Seq(3, 4, 23, 3), Some(1), 1)),
    "resnet152" -> ((Seq(3, 8, 36, 3), Some(1), 1)),
    "wide_resnet50_2" -> ((Seq(3, 4, 6, 3), Some(2), 1)),
    "wide_resnet101_2" -> ((Seq(3, 4, 23, 3), Some(2), 1)),
    "resnext50_32x4d" -> ((Seq(3, 4, 6, 3), Some(2), 32)),
    "resnext101_32x8d" -> ((Seq(3, 4, 23, 3), Some(4), 32)))
}

/** The ResNet of `transformers`, whose config gives the size of each stage. */
private[firesteel] final class TransformersResNet(file: Config) extends ImageFamily(file) {
  config.expect("num_channels", "3")
  config.expect("hidden_act", "relu")
  config.expect("layer_type", "basic", "bottleneck")

  private val depths: Seq[Int] = config.sizes("depths")

  override def body(imageSize: Size2d, forHead: Boolean, training: Boolean): Seq[Module] = {
    val hasBottlenecks = config.text("layer_type", "bottleneck") == "bottleneck"
    val stages = depths.zip(config.sizes("hidden_sizes")).zipWithIndex.map {
      case ((blocks, channels), index) =>
        val stride = if (index > 0 || config.flag("downsample_in_first_stage", false)) 2 else 1
        ResNet.Stage(blocks, channels, stride, Some(channels / 4).filter(_ => hasBottlenecks))
    }
    val stridesFirst = config.flag("downsample_in_bottleneck", false)
    ResNet(stages, config.size("embedding_size", 64), stridesFirst = stridesFirst).body
  }

  override def depthKey: String = "depths and hidden_sizes"
  override def prefix: String = "resnet."
  override def classifierName: String = "ResNetForImageClassification"
  override def processorName: String = "ConvNext"
  override def stepSize: Double = TimmResNet.StepSize

  /** Pairs of our name and the checkpoint's, in which `#` stands for a block's number. */
  override def backboneNames: Seq[(String, String)] = {
    def pair(conv: String, norm: String, stored: String): Seq[(String, String)] =
      Seq(conv -> s"$stored.convolution", norm -> s"$stored.normalization")
    pair("conv1", "bn1", "embedder.embedder") ++ depths.indices.flatMap { stage =>
      val (ours, stored) = (s"layer${stage + 1}.#", s"encoder.stages.$stage.layers.#")
      pair(s"$ours.downsample.0", s"$ours.downsample.1", s"$stored.shortcut") ++
        (1 to 3).flatMap(at => pair(s"$ours.conv$at", s"$ours.bn$at", s"$stored.layer.${at - 1}"))
    }
  }

  override def headNames: Seq[(String, String)] = Seq("classifier" -> "classifier.1")
}

package firesteel.pretrained.families

import firesteel.nn._
import firesteel.pretrained.files.Config

/** timm's MobileNetV3, whose blocks are those of Howard et al. (2019), tables 1 and 2. */
private[firesteel] final class MobileNetV3(file: Config) extends TimmFamily(file, "classifier") {
  import MobileNetV3._

  Seq("layers", "channels").filter(arguments.has).foreach(arguments.refuse(_))

  private val isSmall: Boolean = architecture.contains("small")

  /** The width multiplier, which ends the architecture's name as a percentage. */
  private val multiplier: Double = architecture.takeRight(3).toInt / 100.0

  override def stepSize: Double = 3e-5

  /** Its cosines fall to 0.999 on photos, and it is so small that decoding them takes longer. */
  override def suitsBFloat16: Boolean = false

  override def body(imageSize: Size2d, forHead: Boolean, training: Boolean): Seq[Module] = {
    val stem = if (multiplier < 0.75) 16 else roundChannels(16 * multiplier)
    var channels = stem
    val stages = (if (isSmall) Small else Large).map { blocks =>
      Sequential(blocks.toVector.map { block =>
        val inputs = channels
        channels = roundChannels(block.channels * multiplier)
        invertedResidual(block, inputs, channels)
      }: _*)
    }
    val last = convBatchNorm(
      "conv",
      1,
      roundChannels((if (isSmall) 576 else 960) * multiplier)) :+ Hardswish()
    convBatchNorm("conv_stem", 1, stem, kernel = 3, stride = 2) ++ Seq(
      Hardswish(),
      Sequential(stages :+ Sequential(Sequential(last: _*)): _*).named("blocks"),
      GlobalAvgPool2d(),
      Conv2d(if (isSmall) 1024 else 1280, 1).named("conv_head"),
      Hardswish(),
      Flatten())
  }

  /** A block: it widens the channels, filters each alone, may gate them, and narrows them again. */
  private def invertedResidual(block: Block, inputs: Int, outputs: Int): Module = {
    val activation = if (block.hardswish) Hardswish() else ReLU()
    val expands = block.expansion > 1
    val inner = if (expands) roundChannels(inputs * block.expansion) else inputs
    val expansion = if (expands) convBatchNorm("conv_pw", 1, inner) :+ activation else Nil
    val number = if (expands) 2 else 1
    val depthwise =
      convBatchNorm(
        "conv_dw",
        number,
        inner,
        block.kernel,
        block.stride,
        groups = inner) :+ activation
    val gate =
      if (block.squeezeExcite) Seq(SqueezeExcite(roundChannels(inner / 4.0)).named("se")) else Nil
    val projection = convBatchNorm(if (expands) "conv_pwl" else "conv_pw", number + 1, outputs)
    val branch = Graph.input.into(expansion ++ depthwise ++ gate ++ projection: _*)
    Graph(if (block.stride == 1 && inputs == outputs) Graph.sum(branch, Graph.input) else branch)
  }
}

private[firesteel] object MobileNetV3 {
  val Variants: Seq[String] =
    Seq("small_050", "small_075", "small_100", "large_075", "large_100").map("mobilenetv3_" + _)

  private final case class Block(
      kernel: Int,
      stride: Int,
      expansion: Double,
      channels: Int,
      squeezeExcite: Boolean,
      hardswish: Boolean)

  /** A block for each expansion factor. Only the first has the stride. */
  private def stage(
      kernel: Int,
      stride: Int,
      channels: Int,
      squeezeExcite: Boolean,
      hardswish: Boolean)(expansions: Double*): Seq[Block] =
    expansions.zipWithIndex.map { case (expansion, index) =>
      Block(kernel, if (index == 0) stride else 1, expansion, channels, squeezeExcite, hardswish)
    }

  private val Small: Seq[Seq[Block]] = Seq(
    stage(3, 2, 16, squeezeExcite = true, hardswish = false)(1),
    stage(3, 2, 24, squeezeExcite = false, hardswish = false)(4.5, 3.67),
    stage(5, 2, 40, squeezeExcite = true, hardswish = true)(4, 6, 6),
    stage(5, 1, 48, squeezeExcite = true, hardswish = true)(3, 3),
    stage(5, 2, 96, squeezeExcite = true, hardswish = true)(6, 6, 6))

  private val Large: Seq[Seq[Block]] = Seq(
    stage(3, 1, 16, squeezeExcite = false, hardswish = false)(1),
    stage(3, 2, 24, squeezeExcite = false, hardswish = false)(4, 3),
    stage(5, 2, 40, squeezeExcite = true, hardswish = false)(3, 3, 3),
    stage(3, 2, 80, squeezeExcite = false, hardswish = true)(6, 2.5, 2.3, 2.3),
    stage(3, 1, 112, squeezeExcite = true, hardswish = true)(6, 6),
    stage(5, 2, 160, squeezeExcite = true, hardswish = true)(6, 6, 6))

  /** Rounds to the nearest multiple of 8, or upwards if that would lose more than a tenth. */
  private def roundChannels(channels: Double): Int = {
    val nearest = ((channels + 4).toInt / 8 * 8).max(8)
    if (nearest < 0.9 * channels) nearest + 8 else nearest
  }

  /** A convolution and its batch norm, under timm's names. */
  private def convBatchNorm(
      name: String,
      number: Int,
      channels: Int,
      kernel: Int = 1,
      stride: Int = 1,
      groups: Int = 1): Seq[Module] = Seq(
    Conv2d(channels, kernel, stride, kernel / 2, groups = groups, bias = false).named(name),
    BatchNorm().named(s"bn$number"))
}

package firesteel.pretrained.families

import firesteel.nn._
import firesteel.pretrained.files.Config

/** timm's, as in Howard et al. (2019), tables 1 and 2. */
private[firesteel] final class MobileNetV3(file: Config) extends TimmFamily(file, "classifier") {
  import MobileNetV3._

  Seq("layers", "channels").filter(arguments.has).foreach(arguments.refuse(_))

  private val isSmall: Boolean = architecture.contains("small")
  private val multiplier: Double = architecture.takeRight(3).toInt / 100.0

  override def stepSize: Double = 3e-5

  override def body(frame: Size2d, forHead: Boolean, training: Boolean): Seq[Module] = {
    val stem = if (multiplier < 0.75) 16 else rounded(16 * multiplier)
    var arriving = stem
    val stages = (if (isSmall) Small else Large).map { blocks =>
      Sequential(blocks.toVector.map { own =>
        val made = block(own, arriving, rounded(own.channels * multiplier))
        arriving = rounded(own.channels * multiplier)
        made
      }: _*)
    }
    val last = normed("conv", 1, rounded((if (isSmall) 576 else 960) * multiplier)) :+ Hardswish()
    normed("conv_stem", 1, stem, side = 3, stride = 2) ++ Seq(
      Hardswish(),
      Sequential(stages :+ Sequential(Sequential(last: _*)): _*).named("blocks"),
      GlobalAvgPool2d(),
      Conv2d(if (isSmall) 1024 else 1280, 1).named("conv_head"),
      Hardswish(),
      Flatten())
  }

  private def block(own: Block, inputs: Int, outputs: Int): Module = {
    val activation = if (own.isHard) Hardswish() else ReLU()
    val expands = own.expansion > 1
    val inner = if (expands) rounded(inputs * own.expansion) else inputs
    val widened = if (expands) normed("conv_pw", 1, inner) :+ activation else Nil
    val number = if (expands) 2 else 1
    val filtered =
      normed("conv_dw", number, inner, own.side, own.stride, groups = inner) :+ activation
    val gated = if (own.isGated) Seq(SqueezeExcite(rounded(inner / 4.0)).named("se")) else Nil
    val narrowed = normed(if (expands) "conv_pwl" else "conv_pw", number + 1, outputs)
    val branch = Graph.input.into(widened ++ filtered ++ gated ++ narrowed: _*)
    Graph(if (own.stride == 1 && inputs == outputs) Graph.sum(branch, Graph.input) else branch)
  }
}

private[firesteel] object MobileNetV3 {
  val Variants: Seq[String] =
    Seq("small_050", "small_075", "small_100", "large_075", "large_100").map("mobilenetv3_" + _)

  private final case class Block(
      side: Int,
      stride: Int,
      expansion: Double,
      channels: Int,
      isGated: Boolean,
      isHard: Boolean)

  private def stage(
      side: Int,
      stride: Int,
      channels: Int,
      isGated: Boolean,
      isHard: Boolean)(expansions: Double*): Seq[Block] =
    expansions.zipWithIndex.map { case (expansion, index) =>
      Block(side, if (index == 0) stride else 1, expansion, channels, isGated, isHard)
    }

  private val Small: Seq[Seq[Block]] = Seq(
    stage(3, 2, 16, isGated = true, isHard = false)(1),
    stage(3, 2, 24, isGated = false, isHard = false)(4.5, 3.67),
    stage(5, 2, 40, isGated = true, isHard = true)(4, 6, 6),
    stage(5, 1, 48, isGated = true, isHard = true)(3, 3),
    stage(5, 2, 96, isGated = true, isHard = true)(6, 6, 6))

  private val Large: Seq[Seq[Block]] = Seq(
    stage(3, 1, 16, isGated = false, isHard = false)(1),
    stage(3, 2, 24, isGated = false, isHard = false)(4, 3),
    stage(5, 2, 40, isGated = true, isHard = false)(3, 3, 3),
    stage(3, 2, 80, isGated = false, isHard = true)(6, 2.5, 2.3, 2.3),
    stage(3, 1, 112, isGated = true, isHard = true)(6, 6),
    stage(5, 2, 160, isGated = true, isHard = true)(6, 6, 6))

  /** The nearest multiple of 8, unless that loses more than a tenth. */
  private def rounded(channels: Double): Int = {
    val nearest = ((channels + 4).toInt / 8 * 8).max(8)
    if (nearest < 0.9 * channels) nearest + 8 else nearest
  }

  private def normed(
      name: String,
      number: Int,
      channels: Int,
      side: Int = 1,
      stride: Int = 1,
      groups: Int = 1): Seq[Module] = Seq(
    Conv2d(channels, side, stride, side / 2, groups = groups, bias = false).named(name),
    BatchNorm().named(s"bn$number"))
}

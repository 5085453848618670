package firesteel.models

import firesteel.nn._

/**
 * Builds a residual network whose parameters have timm's and torchvision's names.
 *
 * @param stem the channels of the first convolution
 * @param groups the groups of a bottleneck's 3x3 convolution, as in ResNeXt
 * @param stridesFirst whether a bottleneck has its stride in its first convolution, and not its
 *   second
 */
private[firesteel] final case class ResNet(
    stages: Seq[ResNet.Stage],
    stem: Int = 64,
    groups: Int = 1,
    stridesFirst: Boolean = false) {

  /** The backbone: the layers from an image to its pooled features. */
  def body: Seq[Module] = {
    val entry = Seq(
      Conv2d(stem, 7, stride = 2, padding = 3, bias = false).named("conv1"),
      BatchNorm().named("bn1"),
      ReLU(),
      MaxPool2d(3, stride = 2, padding = 1).named("maxpool"))
    val inputChannels = stem +: stages.map(_.channels)
    val middle = stages.zipWithIndex.map { case (stage, index) =>
      val first = block(stage, stage.stride, widens = inputChannels(index) != stage.channels)
      val others = Seq.fill(stage.blocks - 1)(block(stage, 1, widens = false))
      Sequential(first +: others: _*).named(s"layer${index + 1}")
    }
    entry ++ middle ++ Seq(GlobalAvgPool2d().named("global_pool"), Flatten())
  }

  def classifier(classes: Int): Module = Sequential(body :+ Linear(classes).named("fc"): _*)

  /**
   * One residual block. Its shortcut needs a 1x1 convolution if the block has a stride, or if it
   * `widens`, which means that it changes the number of channels.
   */
  private def block(stage: ResNet.Stage, stride: Int, widens: Boolean): Module = {
    def conv(channels: Int, side: Int, convStride: Int, groupCount: Int = 1): Module =
      Conv2d(channels, side, convStride, padding = side / 2, groups = groupCount, bias = false)
    val convolutions = stage.neck match {
      case None => Seq(conv(stage.channels, 3, stride), conv(stage.channels, 3, 1))
      case Some(neck) =>
        val (first, second) = if (stridesFirst) (stride, 1) else (1, stride)
        Seq(conv(neck, 1, first), conv(neck, 3, second, groups), conv(stage.channels, 1, 1))
    }
    val layers = convolutions.zipWithIndex.flatMap { case (convolution, index) =>
      Seq(convolution.named(s"conv${index + 1}"), BatchNorm().named(s"bn${index + 1}"), ReLU())
    }
    val downsample = Sequential(conv(stage.channels, 1, stride), BatchNorm()).named("downsample")
    val shortcut = if (stride == 1 && !widens) Graph.input else Graph.input.into(downsample)
    // The last ReLU comes after the sum, so `init` drops it from the branch.
    Graph(Graph.sum(Graph.input.into(layers.init: _*), shortcut).into(ReLU()))
  }
}

private[firesteel] object ResNet {

  /**
   * A run of residual blocks with the same number of output channels.
   *
   * @param neck the channels inside a block, if the blocks are bottlenecks
   */
  final case class Stage(blocks: Int, channels: Int, stride: Int, neck: Option[Int])

  /** The base width of each of the four stages. */
  val Planes: Seq[Int] = Seq(64, 128, 256, 512)

  /**
   * A standard ResNet, with `depths` blocks in its stages.
   *
   * @param neck none for basic blocks. For bottlenecks, their inner channels as a multiple of
   *   `planes`
   */
  def usual(depths: Seq[Int], neck: Option[Int], planes: Seq[Int] = Planes): ResNet =
    ResNet(depths.zip(planes).zipWithIndex.map { case ((blocks, width), index) =>
      Stage(
        blocks,
        if (neck.isEmpty) width else 4 * width,
        if (index == 0) 1 else 2,
        neck.map(_ * width))
    })
}

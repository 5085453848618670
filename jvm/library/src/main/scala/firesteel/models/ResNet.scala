package firesteel.models

import firesteel.nn._

/**
 * A residual network, under timm's and torchvision's names.
 *
 * @param groups of a bottleneck's 3x3 convolution
 * @param stridesFirst whether a bottleneck shrinks its image in its first convolution, not its
 *   second
 */
private[firesteel] final case class ResNet(
    stages: Seq[ResNet.Stage],
    stem: Int = 64,
    groups: Int = 1,
    stridesFirst: Boolean = false) {

  /** From images to flat features. */
  def body: Seq[Module] = {
    val entry = Seq(
      Conv2d(stem, 7, stride = 2, padding = 3, bias = false).named("conv1"),
      BatchNorm().named("bn1"),
      ReLU(),
      MaxPool2d(3, stride = 2, padding = 1).named("maxpool"))
    val arriving = stem +: stages.map(_.channels)
    val middle = stages.zipWithIndex.map { case (stage, index) =>
      val first = block(stage, stage.stride, widens = arriving(index) != stage.channels)
      val others = Seq.fill(stage.blocks - 1)(block(stage, 1, widens = false))
      Sequential(first +: others: _*).named(s"layer${index + 1}")
    }
    entry ++ middle ++ Seq(GlobalAvgPool2d().named("global_pool"), Flatten())
  }

  def classifier(classes: Int): Module = Sequential(body :+ Linear(classes).named("fc"): _*)

  private def block(stage: ResNet.Stage, stride: Int, widens: Boolean): Module = {
    def conv(channels: Int, side: Int, step: Int, parts: Int = 1): Module =
      Conv2d(channels, side, step, padding = side / 2, groups = parts, bias = false)
    val convolutions = stage.neck match {
      case None => Seq(conv(stage.channels, 3, stride), conv(stage.channels, 3, 1))
      case Some(neck) =>
        val (first, second) = if (stridesFirst) (stride, 1) else (1, stride)
        Seq(conv(neck, 1, first), conv(neck, 3, second, groups), conv(stage.channels, 1, 1))
    }
    val layers = convolutions.zipWithIndex.flatMap { case (own, index) =>
      Seq(own.named(s"conv${index + 1}"), BatchNorm().named(s"bn${index + 1}"), ReLU())
    }
    val downsample = Sequential(conv(stage.channels, 1, stride), BatchNorm()).named("downsample")
    val shortcut = if (stride == 1 && !widens) Graph.input else Graph.input.into(downsample)
    Graph(Graph.sum(Graph.input.into(layers.init: _*), shortcut).into(ReLU()))
  }
}

private[firesteel] object ResNet {

  /** @param neck the channels within a block, if it is a bottleneck */
  final case class Stage(blocks: Int, channels: Int, stride: Int, neck: Option[Int])

  val Planes: Seq[Int] = Seq(64, 128, 256, 512)

  /** @param neck for bottlenecks, their channels for each of a stage's `planes` */
  def usual(depths: Seq[Int], neck: Option[Int], planes: Seq[Int] = Planes): ResNet =
    ResNet(depths.zip(planes).zipWithIndex.map { case ((blocks, own), index) =>
      Stage(blocks, if (neck.isEmpty) own else 4 * own, if (index == 0) 1 else 2, neck.map(_ * own))
    })
}

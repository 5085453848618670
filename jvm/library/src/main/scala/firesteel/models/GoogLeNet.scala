package firesteel.models

import firesteel.nn._

/**
 * The two Inception networks, behind `googlenetV1` and `googlenetV2`. In a block's arguments, a
 * number is the channels of a 1x1 convolution, and a pair is those of a 1x1 reduction and of the
 * larger convolution after it.
 */
private[models] object GoogLeNet {
  private val halvingPool: Module = MaxPool2d(3, stride = 2, ceilMode = true)
  private val maxPool: Module = MaxPool2d(3, stride = 1, padding = 1, ceilMode = true)
  private val averagePool: Module = AvgPool2d(3, stride = 1, padding = 1, ceilMode = true)

  /** Inception v1, with local response normalisation. */
  def v1(classes: Int): Module = {
    def conv(channels: Int, kernel: Int, stride: Int = 1): Module =
      Sequential(Conv2d(channels, kernel, stride, padding = kernel / 2), ReLU())
    def block(
        name: String,
        single: Int,
        three: (Int, Int),
        five: (Int, Int),
        projection: Int): Module = Concat(
      conv(single, 1),
      Sequential(conv(three._1, 1), conv(three._2, 3)),
      Sequential(conv(five._1, 1), conv(five._2, 5)),
      Sequential(maxPool, conv(projection, 1))).named(s"inception$name")
    val norm = LocalResponseNorm(5)
    Sequential(
      Sequential(
        conv(64, 7, 2),
        halvingPool,
        norm,
        conv(64, 1),
        conv(192, 3),
        norm,
        halvingPool).named("stem"),
      block("3a", 64, (96, 128), (16, 32), 32),
      block("3b", 128, (128, 192), (32, 96), 64),
      halvingPool.named("pool3"),
      block("4a", 192, (96, 208), (16, 48), 64),
      block("4b", 160, (112, 224), (24, 64), 64),
      block("4c", 128, (128, 256), (24, 64), 64),
      block("4d", 112, (144, 288), (32, 64), 64),
      block("4e", 256, (160, 320), (32, 128), 128),
      halvingPool.named("pool4"),
      block("5a", 256, (160, 320), (32, 128), 128),
      block("5b", 384, (192, 384), (48, 128), 128),
      Sequential(AvgPool2d(7), Flatten(), Dropout(0.4), Linear(classes)).named("head"))
  }

  /** Inception with batch norm, where two 3x3 convolutions replace each 5x5 one. */
  def v2(classes: Int): Module = {
    def conv(channels: Int, kernel: Int, stride: Int = 1): Module = Sequential(
      Conv2d(channels, kernel, stride, padding = kernel / 2),
      BatchNorm(eps = 1e-3),
      ReLU())
    // The branch with one 3x3 convolution, and the branch with two in a row.
    def branches3x3(once: (Int, Int), twice: (Int, Int), stride: Int): Seq[Module] = Seq(
      Sequential(conv(once._1, 1), conv(once._2, 3, stride)),
      Sequential(conv(twice._1, 1), conv(twice._2, 3), conv(twice._2, 3, stride)))
    def block(
        name: String,
        single: Int,
        once: (Int, Int),
        twice: (Int, Int),
        pool: Module,
        projection: Int): Module =
      Concat(conv(single, 1) +: branches3x3(once, twice, 1) :+ Sequential(
        pool,
        conv(projection, 1)): _*)
        .named(s"inception$name")
    // A block that halves the image's height and width.
    def reduction(name: String, once: (Int, Int), twice: (Int, Int)): Module =
      Concat(branches3x3(once, twice, 2) :+ halvingPool: _*).named(s"inception$name")
    Sequential(
      Sequential(conv(64, 7, 2), halvingPool, conv(64, 1), conv(192, 3), halvingPool).named("stem"),
      block("3a", 64, (64, 64), (64, 96), averagePool, 32),
      block("3b", 64, (64, 96), (64, 96), averagePool, 64),
      reduction("3c", (128, 160), (64, 96)),
      block("4a", 224, (64, 96), (96, 128), averagePool, 128),
      block("4b", 192, (96, 128), (96, 128), averagePool, 128),
      block("4c", 160, (128, 160), (128, 160), averagePool, 96),
      block("4d", 96, (128, 192), (160, 192), averagePool, 96),
      reduction("4e", (128, 192), (192, 256)),
      block("5a", 352, (192, 320), (160, 224), averagePool, 128),
      block("5b", 352, (192, 320), (192, 224), maxPool, 128),
      Sequential(AvgPool2d(7), Flatten(), Linear(classes)).named("head"))
  }
}

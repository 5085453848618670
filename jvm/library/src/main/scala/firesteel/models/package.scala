package firesteel

import firesteel.nn._

/** Well-known image classifiers, without trained weights. Each ends in `classes` logits. */
package object models {

  /** LeNet, for rows of shape `[1, 28, 28]`. */
  def lenet(
      classes: Int = 10,
      batchNorm: Boolean = false,
      moments: Moments = Moments.Exponential): Module = {
    // Batch norm subtracts the mean, so a bias before it would do nothing.
    val bias = !batchNorm
    val activate: Seq[Module] =
      if (batchNorm) Seq(BatchNorm(moments = moments), ReLU()) else Seq(ReLU())
    val convolutions = Seq(20, 50).flatMap { channels =>
      Conv2d(channels, 5, bias = bias) +: activate :+ MaxPool2d(2)
    }
    Sequential(convolutions ++ Seq(Flatten(), Linear(500, bias)) ++ activate :+ Linear(classes): _*)
  }

  /** AlexNet, for rows of shape `[3, 227, 227]`. */
  def alexnet(classes: Int = 1000): Module = {
    val norm = LocalResponseNorm(5)
    val pool = MaxPool2d(3, stride = 2)
    val stages = Seq[Seq[Module]](
      Seq(Conv2d(96, 11, stride = 4), ReLU(), norm, pool),
      Seq(Conv2d(256, 5, padding = 2, groups = 2), ReLU(), norm, pool),
      Seq(Conv2d(384, 3, padding = 1), ReLU()),
      Seq(Conv2d(384, 3, padding = 1, groups = 2), ReLU()),
      Seq(Conv2d(256, 3, padding = 1, groups = 2), ReLU(), pool, Flatten()),
      Seq(Linear(4096), ReLU(), Dropout(0.5)),
      Seq(Linear(4096), ReLU(), Dropout(0.5), Linear(classes)))
    Sequential(stages.flatten: _*)
  }

  /** Inception v1, for rows of shape `[3, 224, 224]`. It has no auxiliary heads. */
  def googlenetV1(classes: Int = 1000): Module = GoogLeNet.v1(classes)

  /** Inception with batch norm, for rows of shape `[3, 224, 224]`. It has no auxiliary heads. */
  def googlenetV2(classes: Int = 1000): Module = GoogLeNet.v2(classes)

  /**
   * ResNet-18, for images of three channels and any size. Its parameters have timm's and
   * torchvision's names.
   */
  def resnet18(classes: Int = 1000): Module =
    ResNet.usual(Seq(2, 2, 2, 2), neck = None).classifier(classes)

  /** ResNet-50. It takes the same images as `resnet18`, and is named in the same way. */
  def resnet50(classes: Int = 1000): Module =
    ResNet.usual(Seq(3, 4, 6, 3), neck = Some(1)).classifier(classes)
}

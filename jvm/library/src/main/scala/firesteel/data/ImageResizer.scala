package firesteel.data

import firesteel.bridge.Native

/**
 * Resizes images to the input shape of a network that the user has defined. It gives values from 0
 * to 1 in channel, row, column order. Any number of threads may use it.
 */
private[firesteel] final class ImageResizer(preparation: Preparation) extends Serializable {
  require(
    preparation.shape.rank == 3 && Set(1, 3, 4)(preparation.shape.channels),
    s"The features are images, but the network takes rows of shape ${preparation.shape}. Use " +
      "NetworkClassifier or NetworkRegressor, with an inputShape of 1, 3 or 4 channels, a height and a width.")

  private val shape: Array[Int] = preparation.shape.sizes.toArray
  private val crops: Boolean = preparation.resize == "crop"
  private val appliesOrientation: Boolean = preparation.applyExifOrientation

  /** Resizes an encoded file, which an error message calls by its `name`. */
  def ofFile(file: Array[Byte], name: Option[String]): Array[Double] =
    ImageData.withName(name)(resize(ImageData.ofFile(file)))

  def resize(image: ImageData): Array[Double] = {
    val values = new Array[Double](preparation.shape.size)
    val size = image.resizedBy { data =>
      Native.api.resizeImage(data.bytes, data.layout, appliesOrientation, shape, crops, values)
    }
    InvalidRow.unless(
      preparation.resize != "none" || (size(0) == shape(1) && size(1) == shape(2)),
      s"it is ${size(0)} high and ${size(1)} wide, but ${preparation.shapeParam} needs " +
        s"${shape(1)} and ${shape(2)}; set resize to crop or stretch")
    values
  }
}

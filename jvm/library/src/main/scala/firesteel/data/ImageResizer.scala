package firesteel.data

import java.io.IOException

import org.apache.spark.sql.catalyst.InternalRow

import firesteel.bridge.Native

/**
 * Gives images the network's channels and size, as values from 0 to 1 in channel, line, column
 * order. Any number of threads may use it.
 */
private[firesteel] final class ImageResizer(preparation: Preparation) extends Serializable {
  require(
    preparation.shape.rank == 3 && Set(1, 3, 4)(preparation.shape.channels),
    s"The features are images, but the network takes rows of shape ${preparation.shape}. Use " +
      "NetworkClassifier or NetworkRegressor, with an inputShape of 1, 3 or 4 channels, a height and a width.")

  private val shape: Array[Int] = preparation.shape.sizes.toArray
  private val crops: Boolean = preparation.resize == "crop"
  private val upright: Boolean = preparation.applyExifOrientation

  /** `origin` names the file in a message. */
  def ofFile(file: Array[Byte], origin: => Option[String]): Array[Double] =
    fitted(origin) { values =>
      val size = Native.api.fitFile(file, upright, shape, crops, values)
      if (size != null) size else fit(JdkDecoder.decode(file, upright), values)
    }

  /** From a struct of Spark's image source. */
  def ofStruct(image: InternalRow): Array[Double] = {
    def origin: Option[String] = Option(image.getUTF8String(0)).map(_.toString)
    fitted(origin)(fit(Picture.ofSpark(image), _))
  }

  private def fit(picture: Picture, values: Array[Double]): Array[Int] = {
    import picture.{bytes, height, layout, orientation, width}
    Native.api.fitPixels(bytes, height, width, layout, orientation, shape, crops, values)
  }

  /** `fill` gives the image's own height and width. */
  private def fitted(origin: => Option[String])(
      fill: Array[Double] => Array[Int]): Array[Double] = {
    val values = new Array[Double](preparation.shape.size)
    ImageResizer.naming(origin)(checkSize(fill(values)))
    values
  }

  private def checkSize(size: Array[Int]): Unit =
    InvalidRow.unless(
      preparation.resize != "none" || (size(0) == shape(1) && size(1) == shape(2)),
      s"it is ${size(0)} high and ${size(1)} wide, but ${preparation.shapeParam} needs " +
        s"${shape(1)} and ${shape(2)}; set resize to crop or stretch")
}

private[data] object ImageResizer {

  /** Says which image `read` failed on. */
  def naming(origin: => Option[String])(read: => Unit): Unit = {
    def image: String = origin.fold("An image")(name => s"The image '$name'")
    try read
    catch {
      case fault @ (_: InvalidRow | _: IOException) =>
        throw new InvalidRow(
          s"$image is invalid: ${fault.getMessage}. " +
            "To leave such rows out, set handleInvalid to skip.")
      // Such as a lack of memory, for which no row may be skipped.
      case failure: RuntimeException =>
        throw new IllegalStateException(s"$image could not be read: ${failure.getMessage}", failure)
    }
  }
}

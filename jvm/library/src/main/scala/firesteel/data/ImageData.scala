package firesteel.data

import java.io.IOException

import org.apache.spark.ml.image.ImageSchema
import org.apache.spark.sql.catalyst.InternalRow

/**
 * An image on its way to the native resizer: an encoded file, or pixels that are already decoded.
 *
 * @param layout null for a file. For pixels, it has their height, width, format and EXIF
 *   orientation
 */
private[firesteel] final class ImageData private (val bytes: Array[Byte], val layout: Array[Int]) {

  /**
   * Calls `resize` with this image. If that returns null, the native library lacks the file's
   * format, so the JDK decodes it and `resize` is called again.
   */
  private[data] def resizedBy(resize: ImageData => Array[Int]): Array[Int] =
    Option(resize(this)).getOrElse(resize(JdkDecoder.decode(bytes)))
}

private[firesteel] object ImageData {

  /** The pixel formats, as `native/bridge/images.rs` numbers them. 16 bits are big-endian. */
  val Grey: Int = 0
  val Bgr: Int = 1
  val Bgra: Int = 2
  val Rgba: Int = 3
  val Rgba16: Int = 4

  /** The EXIF orientation of an image that needs no rotation. */
  val Upright: Int = 1

  private val SparkFormats: Map[Int, Int] = Map(1 -> Grey, 3 -> Bgr, 4 -> Bgra)

  def ofFile(bytes: Array[Byte]): ImageData = new ImageData(bytes, null)

  def ofPixels(
      bytes: Array[Byte],
      height: Int,
      width: Int,
      format: Int,
      orientation: Int): ImageData = new ImageData(bytes, Array(height, width, format, orientation))

  /**
   * Passes the image in a row to `use`, and adds the image's name to any failure.
   *
   * @param position of a column that `Source.withOrigin` has selected
   * @param isFile whether that column has encoded files, and not Spark's image structs
   */
  private[data] def read[A](row: InternalRow, position: Int, isFile: Boolean)(
      use: ImageData => A): A = {
    val struct = row.getStruct(position, if (isFile) 2 else ImageSchema.columnSchema.length)
    withName(Option(struct.getUTF8String(0)).map(_.toString)) {
      use(if (isFile) ofFile(struct.getBinary(1)) else ofSparkStruct(struct))
    }
  }

  private[data] def withName[A](name: => Option[String])(read: => A): A = {
    def image: String = name.fold("An image")(known => s"The image '$known'")
    try read
    catch {
      case fault @ (_: InvalidRow | _: IOException) =>
        throw new InvalidRow(
          s"$image is invalid: ${fault.getMessage}. " +
            "To leave such rows out, set handleInvalid to skip.")
      // A failure such as a lack of memory is not the row's fault, so the row must not be skipped.
      case failure: RuntimeException =>
        throw new IllegalStateException(s"$image could not be read: ${failure.getMessage}", failure)
    }
  }

  /** Spark's struct has the fields origin, height, width, nChannels, mode and data. */
  private def ofSparkStruct(image: InternalRow): ImageData = {
    val height = image.getInt(1)
    val width = image.getInt(2)
    val channels = image.getInt(3)
    val data = if (image.isNullAt(5)) Array.emptyByteArray else image.getBinary(5)
    InvalidRow.unless(
      height > 0 && width > 0,
      "Spark could not decode it; read the files with the binaryFile source")
    InvalidRow.unless(
      SparkFormats.contains(channels) && data.length == height.toLong * width * channels,
      s"it needs a byte for each of 1, 3 or 4 channels, but has ${data.length} for " +
        s"${height}x${width}x$channels")
    ofPixels(data, height, width, SparkFormats(channels), Upright)
  }
}

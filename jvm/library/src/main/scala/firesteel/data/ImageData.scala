package firesteel.data

import java.io.IOException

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

  def ofFile(bytes: Array[Byte]): ImageData = new ImageData(bytes, null)

  def ofPixels(
      bytes: Array[Byte],
      height: Int,
      width: Int,
      format: Int,
      orientation: Int): ImageData = new ImageData(bytes, Array(height, width, format, orientation))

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
}

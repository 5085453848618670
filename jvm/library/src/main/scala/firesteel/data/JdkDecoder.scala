package firesteel.data

import java.awt.image.BufferedImage
import java.io.{ByteArrayInputStream, EOFException}
import java.nio.charset.StandardCharsets.ISO_8859_1
import java.util.Locale
import javax.imageio.plugins.tiff.{BaselineTIFFTagSet, TIFFDirectory, TIFFImageReadParam}
import javax.imageio.stream.MemoryCacheImageInputStream
import javax.imageio.{ImageIO, ImageReader}

import scala.util.control.NonFatal
import scala.util.matching.Regex

import org.apache.commons.lang3.exception.ExceptionUtils

import firesteel.nn.tensors.Heap

/**
 * Decodes the images that the native library does not, with the JDK's `ImageIO`. That is mainly
 * TIFF, because Rust's TIFF decoder lacks palettes, YCbCr and most fax codes.
 */
private[data] object JdkDecoder {

  /** The same limit as that of the native decoders. */
  private val MaxPixels: Long = 1L << 26

  /** The JDK's warnings of a fax row that it could not decode. Its other warnings are harmless. */
  private val FaxWarning: Regex =
    "Premature EOL|Input exhausted|Unknown coding mode|Sync loss|Unsupported entrance code".r

  private val XmpTag: Int = 700
  private val XmpOrientation: Regex = """tiff:Orientation(?:=["']|>)(\d)""".r

  def decode(file: Array[Byte]): ImageData = {
    def opened: MemoryCacheImageInputStream =
      new MemoryCacheImageInputStream(new ByteArrayInputStream(file)) {
        // Without a length, a reader allocates whatever size a damaged file declares for a part.
        override def length: Long = file.length.toLong
      }
    val readers = ImageIO.getImageReaders(opened)
    InvalidRow.unless(readers.hasNext, UnsupportedFormats.cause(file))
    val reader = readers.next()
    try {
      def start(): Unit = reader.setInput(opened, true)
      start()
      val pixels = asInvalidRow(checkedPixelCount(reader))
      Heap.require(8 * pixels, s"An image of $pixels pixels")
      start() // The reader would otherwise reuse the tags that it has read so far, which lack XMP.
      val (image, tags) = asInvalidRow(read(reader))
      asInvalidRow(new TiffStrips(file, tags)).verify()
      asInvalidRow(new PillowColours(image, tags).toImageData(orientation(tags)))
    } finally reader.dispose()
  }

  private def checkedPixelCount(reader: ImageReader): Long = {
    // A tile is decoded whole, even where it overhangs the image. A strip never does.
    val tiled = reader.isImageTiled(0)
    val height = reader.getHeight(0).max(if (tiled) reader.getTileHeight(0) else 0)
    val width = reader.getWidth(0).max(if (tiled) reader.getTileWidth(0) else 0)
    InvalidRow.unless(
      height.toLong * width <= MaxPixels,
      s"it has ${height}x$width pixels, and the limit is $MaxPixels; scale it down first")
    val bands = reader.getRawImageType(0).getNumBands
    InvalidRow.unless(
      height.toLong * width * bands <= 4 * MaxPixels,
      s"it has ${height}x$width pixels of $bands channels; convert it to RGB first")
    height.toLong * width
  }

  private def read(reader: ImageReader): (BufferedImage, TIFFDirectory) = {
    val param = reader.getDefaultReadParam
    param match {
      case tiff: TIFFImageReadParam => tiff.setReadUnknownTags(true) // XMP is such a tag.
      case _ =>
    }
    // The fax decoders only warn of a bad code, and go on with the next row.
    reader.addIIOReadWarningListener { (_, warning) =>
      if (FaxWarning.findFirstIn(warning).nonEmpty) TiffStrips.refuse(warning)
    }
    val image = reader.read(0, param)
    val isTiff = reader.getFormatName.toLowerCase(Locale.ROOT).startsWith("tif")
    val tags =
      if (isTiff) TIFFDirectory.createFromMetadata(reader.getImageMetadata(0))
      else new TIFFDirectory(Array.empty, null)
    (image, tags)
  }

  /** As in Pillow, XMP is used only if the file has no orientation tag. */
  private def orientation(tags: TIFFDirectory): Int = {
    def inXmp: Option[Int] = Option(tags.getTIFFField(XmpTag)).map(_.getData).collect {
      case bytes: Array[Byte] => new String(bytes, ISO_8859_1)
    }.flatMap(XmpOrientation.findFirstMatchIn).map(_.group(1).toInt)
    Option(tags.getTIFFField(BaselineTIFFTagSet.TAG_ORIENTATION)).map(_.getAsInt(0))
      .orElse(inXmp).filter(_ > 0).getOrElse(ImageData.Upright)
  }

  /**
   * Reports a failure of `decode` as an invalid row, since decoders throw all kinds of exceptions
   * on damaged data. A lack of memory is not the file's fault, even where a decoder wraps it.
   */
  private def asInvalidRow[A](decode: => A): A = {
    def stemsFrom(failure: Throwable, kind: Class[_ <: Throwable]): Boolean =
      ExceptionUtils.indexOfType(failure, kind) >= 0
    try decode
    catch {
      case invalid: InvalidRow => throw invalid
      // The error is not kept as the cause, because Spark would then end the executor.
      case failure: Throwable if stemsFrom(failure, classOf[OutOfMemoryError]) =>
        throw new IllegalStateException(
          "The heap ran out. Raise spark.driver.memory or spark.executor.memory.")
      case NonFatal(failure) if stemsFrom(failure, classOf[EOFException]) =>
        throw new InvalidRow("it cannot be decoded, because it is cut short; copy it again")
      case NonFatal(failure) => throw new InvalidRow(s"it cannot be decoded ($failure)")
    }
  }
}

package firesteel.data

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
 * Decodes what the native library does not, which is chiefly TIFF: Rust's decoder lacks palettes,
 * YCbCr and most fax codes.
 */
private[data] object JdkDecoder {

  /** The native decoders have the same. */
  private val MaxPixels: Long = 1L << 26

  private val XmpTag: Int = 700
  private val XmpOrientation: Regex = """tiff:Orientation(?:=["']|>)(\d)""".r

  def decode(file: Array[Byte], upright: Boolean): Picture = {
    def opened: MemoryCacheImageInputStream =
      new MemoryCacheImageInputStream(new ByteArrayInputStream(file)) {
        // Without it, a reader allocates whatever size a damaged file declares for a part.
        override def length: Long = file.length.toLong
      }
    val readers = ImageIO.getImageReaders(opened)
    InvalidRow.unless(readers.hasNext, UnreadFormats.cause(file))
    val reader = readers.next()
    try {
      // The orientation is among the metadata that a reader can be told to ignore.
      def start(): Unit = reader.setInput(opened, true, !upright)
      start()
      val pixels = blamingTheFile(admittedPixels(reader))
      Heap.require(8 * pixels, s"An image of $pixels pixels")
      start() // A reader keeps the tags that it first read, which lack XMP.
      blamingTheFile(read(reader, upright))
    } finally reader.dispose()
  }

  private def admittedPixels(reader: ImageReader): Long = {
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

  private def read(reader: ImageReader, upright: Boolean): Picture = {
    val param = reader.getDefaultReadParam
    param match {
      case tiff: TIFFImageReadParam => tiff.setReadUnknownTags(upright) // XMP's is among them.
      case _ =>
    }
    val image = reader.read(0, param)
    val isTiff = reader.getFormatName.toLowerCase(Locale.ROOT).startsWith("tif")
    val tags =
      if (isTiff) TIFFDirectory.createFromMetadata(reader.getImageMetadata(0))
      else new TIFFDirectory(Array.empty, null)
    new StoredColours(image, tags).picture(if (upright) orientation(tags) else Picture.Upright)
  }

  /** As in Pillow, XMP counts only where there is no such tag. */
  private def orientation(tags: TIFFDirectory): Int = {
    def inXmp: Option[Int] = Option(tags.getTIFFField(XmpTag)).map(_.getData).collect {
      case bytes: Array[Byte] => new String(bytes, ISO_8859_1)
    }.flatMap(XmpOrientation.findFirstMatchIn).map(_.group(1).toInt)
    Option(tags.getTIFFField(BaselineTIFFTagSet.TAG_ORIENTATION)).map(_.getAsInt(0))
      .orElse(inXmp).getOrElse(Picture.Upright)
  }

  /** Decoders throw all kinds on damaged data, and some wrap a lack of memory as one of them. */
  private def blamingTheFile[A](decode: => A): A = {
    def stemsFrom(failure: Throwable, kind: Class[_ <: Throwable]): Boolean =
      ExceptionUtils.indexOfType(failure, kind) >= 0
    try decode
    catch {
      case invalid: InvalidRow => throw invalid
      // Without it as a cause, for which Spark would end the executor.
      case failure: Throwable if stemsFrom(failure, classOf[OutOfMemoryError]) =>
        throw new IllegalStateException(
          "The heap ran out. Raise spark.driver.memory or spark.executor.memory.")
      case NonFatal(failure) if stemsFrom(failure, classOf[EOFException]) =>
        throw new InvalidRow("it cannot be decoded, because it is cut short; copy it again")
      case NonFatal(failure) => throw new InvalidRow(s"it cannot be decoded ($failure)")
    }
  }
}

package firesteel.data

import java.io.IOException
import java.util.Arrays
import java.util.zip.{DataFormatException, Inflater}
import javax.imageio.plugins.tiff.BaselineTIFFTagSet._
import javax.imageio.plugins.tiff.TIFFDirectory

import firesteel.bridge.Native

/**
 * Checks the compressed strips or tiles of a TIFF file for damage. The JDK's decoder does not:
 * where a strip gives too few bytes it leaves the rest black, and it does not verify Deflate's
 * checksum.
 */
private[data] final class TiffStrips(file: Array[Byte], tags: TIFFDirectory) {
  import TiffStrips._

  private val isTiled: Boolean = tags.containsTIFFField(TAG_TILE_WIDTH)
  private val offsets: Seq[Long] = numbers(TAG_TILE_OFFSETS) ++ numbers(TAG_STRIP_OFFSETS)
  private val lengths: Seq[Long] = numbers(TAG_TILE_BYTE_COUNTS) ++ numbers(TAG_STRIP_BYTE_COUNTS)
  private val height: Long = number(TAG_IMAGE_LENGTH, 1)
  private val rowsPerStrip: Long =
    number(if (isTiled) TAG_TILE_LENGTH else TAG_ROWS_PER_STRIP, height)

  private val rowBytes: Long = {
    val isPlanar = number(TAG_PLANAR_CONFIGURATION, 1) == PLANAR_CONFIGURATION_PLANAR
    val samples = if (isPlanar) 1L else number(TAG_SAMPLES_PER_PIXEL, 1)
    val width = number(if (isTiled) TAG_TILE_WIDTH else TAG_IMAGE_WIDTH, 1)
    (width * samples * number(TAG_BITS_PER_SAMPLE, 1) + 7) / 8
  }

  /** With subsampled colour or reversed bits, a strip's decoded length is not checked. */
  private val hasPlainRows: Boolean = number(TAG_FILL_ORDER, 1) == 1 &&
    number(TAG_PHOTOMETRIC_INTERPRETATION, 0) != PHOTOMETRIC_INTERPRETATION_Y_CB_CR &&
    numbers(TAG_BITS_PER_SAMPLE).distinct.length <= 1

  private val jpegTables: Option[Array[Byte]] =
    Option(tags.getTIFFField(TAG_JPEG_TABLES)).map(_.getAsBytes)

  def verify(): Unit =
    for (((offset, length), index) <- offsets.zip(lengths).zipWithIndex) {
      def strip: Array[Byte] = {
        val end = (offset + length).min(file.length.toLong).max(0L)
        Arrays.copyOfRange(file, offset.min(end).max(0L).toInt, end.toInt)
      }
      number(TAG_COMPRESSION, 1).toInt match {
        case COMPRESSION_ZLIB | COMPRESSION_DEFLATE => checkLength(index, inflatedLength(strip))
        case COMPRESSION_LZW if hasPlainRows => checkLength(index, lzwLength(strip))
        case COMPRESSION_PACKBITS => checkLength(index, packBitsLength(strip))
        case COMPRESSION_JPEG => verifyJpeg(jpegTables.fold(strip)(_.dropRight(2) ++ strip.drop(2)))
        case _ =>
      }
    }

  /** The last strip of an image may hold only the rows that remain, or be padded to a whole strip. */
  private def checkLength(index: Int, length: Long): Unit = if (hasPlainRows) {
    val firstRow = index % ((height + rowsPerStrip - 1) / rowsPerStrip) * rowsPerStrip
    val rows = if (isTiled) rowsPerStrip else rowsPerStrip.min(height - firstRow)
    if (length < rows * rowBytes || length / rowBytes > rowsPerStrip)
      refuse(s"a strip holds $length bytes instead of ${rows * rowBytes}")
  }

  private def numbers(tag: Int): Seq[Long] =
    Option(tags.getTIFFField(tag)).toVector.flatMap { field =>
      (0 until field.getCount).map(field.getAsLong)
    }

  private def number(tag: Int, default: Long): Long =
    numbers(tag).headOption.filter(_ > 0).getOrElse(default)
}

private[data] object TiffStrips {
  private val LzwClear: Int = 256
  private val LzwEnd: Int = 257
  private val LzwTableSize: Int = 4096

  def refuse(cause: String): Nothing =
    throw new InvalidRow(s"it cannot be decoded, because it is damaged ($cause)")

  private def inflatedLength(strip: Array[Byte]): Long = {
    val inflater = new Inflater
    try {
      inflater.setInput(strip)
      val discarded = new Array[Byte](1 << 14)
      while (inflater.inflate(discarded) > 0) {}
      if (inflater.finished) inflater.getBytesWritten else refuse("a strip ends early")
    } catch { case failure: DataFormatException => refuse(failure.getMessage) }
    finally inflater.end()
  }

  /** Follows section 13 of TIFF 6.0, but keeps only the length of each string in the table. */
  private def lzwLength(strip: Array[Byte]): Long = {
    val lengths = Array.fill(LzwTableSize)(1)
    var (nextCode, previousLength, position, total) = (LzwEnd + 1, 0, 0L, 0L)
    def byte(at: Long): Int = if (at < strip.length) strip(at.toInt) & 0xff else 0
    def readCode(): Int = {
      val width = (32 - Integer.numberOfLeadingZeros(nextCode + 1)).min(12)
      val bits = byte(position / 8) << 16 | byte(position / 8 + 1) << 8 | byte(position / 8 + 2)
      val code = bits >> (24 - width - (position % 8).toInt) & ((1 << width) - 1)
      position += width
      if (position > 8L * strip.length) LzwEnd else code
    }
    var code = readCode()
    while (code != LzwEnd) {
      if (code == LzwClear) {
        nextCode = LzwEnd + 1
        previousLength = 0
      } else {
        if (previousLength > 0 && nextCode < LzwTableSize) {
          lengths(nextCode) = previousLength + 1
          nextCode += 1
        }
        if (code >= nextCode) refuse("a strip has an invalid LZW code")
        previousLength = lengths(code)
        total += previousLength
      }
      code = readCode()
    }
    total
  }

  /** Each run starts with a count: of literal bytes if it is 0 or more, and else of repeats. */
  private def packBitsLength(strip: Array[Byte]): Long = {
    var (at, total) = (0, 0L)
    while (at < strip.length) {
      val count = strip(at).toInt
      at += (if (count >= 0) count + 2 else if (count == -128) 1 else 2)
      if (at <= strip.length && count != -128) total += count.abs + 1
    }
    total
  }

  /** The native decoder finds damage in JPEG data, so it decodes the strip to a single pixel. */
  private def verifyJpeg(strip: Array[Byte]): Unit =
    try Native.api.resizeImage(strip, null, false, Array(1, 1, 1), false, new Array(1))
    catch {
      // It gives no cause for a kind of JPEG that it lacks, which the JDK has just decoded.
      case failure: IOException if !failure.getMessage.contains("because") =>
    }
}

package firesteel.data

import java.awt.color.ColorSpace
import java.awt.image.{BufferedImage, ComponentColorModel, DataBuffer}
import java.nio.ByteBuffer
import javax.imageio.plugins.tiff.BaselineTIFFTagSet._
import javax.imageio.plugins.tiff.TIFFDirectory

/**
 * Converts an image that the JDK has decoded to RGBA, with the values that Pillow would give.
 * `BufferedImage.getRGB` differs from those, because it applies the file's colour profile and
 * treats grey and CMYK as linear light.
 */
private[data] final class PillowColours(image: BufferedImage, tags: TIFFDirectory) {
  private val model = image.getColorModel
  private val bits = model.getComponentSize(0)
  private val isGrey = model.getColorSpace.getType == ColorSpace.TYPE_GRAY
  private val maxSample =
    if (model.getTransferType == DataBuffer.TYPE_FLOAT) 1.0 else math.pow(2, bits.toDouble) - 1
  private val samples = new Array[Double](image.getRaster.getNumBands)

  /** Gives one of red, green, blue and alpha, from 0 to 1, for the pixel that is in `samples`. */
  private type Channel = Int => Double

  def toImageData(orientation: Int): ImageData = {
    InvalidRow.unless(!isGrey || bits <= 16, "it has more than 16 bits of grey")
    image.coerceData(false)
    val is16Bit = bits > 8
    val bytes = ByteBuffer.allocate(image.getHeight * image.getWidth * (if (is16Bit) 8 else 4))
    val stored = fromSamples
    for (y <- 0 until image.getHeight; x <- 0 until image.getWidth) {
      image.getRaster.getPixel(x, y, samples)
      val channel = stored.getOrElse(fromArgb(image.getRGB(x, y)))
      for (index <- 0 to 3) {
        val value = channel(index).max(0).min(1)
        if (is16Bit) bytes.putShort(math.round(65535 * value).toShort)
        else bytes.put(math.round(255 * value).toByte)
      }
    }
    val format = if (is16Bit) ImageData.Rgba16 else ImageData.Rgba
    ImageData.ofPixels(bytes.array, image.getHeight, image.getWidth, format, orientation)
  }

  /** None for packed bits and for Lab, where `getRGB` already gives the right colours. */
  private def fromSamples: Option[Channel] = number(TAG_PHOTOMETRIC_INTERPRETATION) match {
    case PHOTOMETRIC_INTERPRETATION_PALETTE_COLOR =>
      // Java rounds these entries down, to one less than was written.
      val palette = tags.getTIFFField(TAG_COLOR_MAP).getAsChars
      def entry(index: Int): Int = palette(index * palette.length / 3 + samples(0).toInt) >> 8
      Some(index => if (index < 3) entry(index) / 255.0 else opacity(1))
    case PHOTOMETRIC_INTERPRETATION_CMYK =>
      // Java's JPEG decoder inverts CMYK, which is right for a JPEG file but not inside a TIFF.
      val inverted = number(TAG_COMPRESSION) == COMPRESSION_JPEG
      def brightness(ink: Int): Double = if (inverted) unitValue(ink) else 1 - unitValue(ink)
      Some(index => if (index < 3) brightness(index) * brightness(3) else 1.0)
    case PHOTOMETRIC_INTERPRETATION_CIELAB => None
    case _ if !model.isInstanceOf[ComponentColorModel] => None
    case _ if isGrey => Some(index => if (index < 3) unitValue(0) else opacity(1))
    case _ => Some(index => if (index < 3) unitValue(index) else opacity(3))
  }

  private def fromArgb(argb: Int): Channel =
    index => (Integer.rotateLeft(argb, 16 + 8 * index) & 0xff) / 255.0

  private def number(tag: Int): Int = Option(tags.getTIFFField(tag)).fold(-1)(_.getAsInt(0))

  private def unitValue(band: Int): Double = samples(band) / maxSample

  private def opacity(band: Int): Double = if (model.hasAlpha) unitValue(band) else 1.0
}

package firesteel.data

import java.nio.ByteBuffer

import org.apache.spark.ml.image.ImageSchema
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.types.BinaryType

/**
 * Reads a column of images that `Source.withOrigin` has selected. Each value is a struct whose
 * first field names the image, and whose last field holds its bytes.
 *
 * @param isFile whether the bytes are an encoded file. Otherwise the struct is Spark's, with the
 *   fields origin, height, width, nChannels, mode and data
 */
private[firesteel] final class ImageColumn private (isFile: Boolean) extends Serializable {
  private val fields: Int = if (isFile) 2 else ImageSchema.columnSchema.length
  private val bytesField: Int = fields - 1

  /** Passes a row's image to `use`, and adds the image's name to any failure. */
  def read[A](row: InternalRow, position: Int)(use: ImageData => A): A = {
    val struct = row.getStruct(position, fields)
    ImageData.withName(Option(struct.getUTF8String(0)).map(_.toString)) {
      use(if (isFile) ImageData.ofFile(struct.getBinary(bytesField)) else pixelsOf(struct))
    }
  }

  /** The image without its name, because copies of a file have different paths. */
  def content(row: InternalRow, position: Int): Option[Content] =
    if (row.isNullAt(position)) None
    else {
      val struct = row.getStruct(position, fields)
      if (struct.isNullAt(bytesField)) None
      else {
        val bytes = Content.binaryField(struct, bytesField)
        Some(Content(if (isFile) Seq(bytes) else Seq(sizesOf(struct), bytes)))
      }
    }

  /** The height, the width and the channels, which decide what the bytes of pixels mean. */
  private def sizesOf(image: InternalRow): ByteBuffer =
    ByteBuffer.allocate(12).putInt(image.getInt(1)).putInt(image.getInt(2)).putInt(image.getInt(
      3)).flip()

  private def pixelsOf(image: InternalRow): ImageData = {
    val height = image.getInt(1)
    val width = image.getInt(2)
    val channels = image.getInt(3)
    val data = if (image.isNullAt(bytesField)) Array.emptyByteArray else image.getBinary(bytesField)
    InvalidRow.unless(
      height > 0 && width > 0,
      "Spark could not decode it; read the files with the binaryFile source")
    InvalidRow.unless(
      ImageColumn.Formats.contains(channels) && data.length == height.toLong * width * channels,
      s"it needs a byte for each of 1, 3 or 4 channels, but has ${data.length} for " +
        s"${height}x${width}x$channels")
    ImageData.ofPixels(data, height, width, ImageColumn.Formats(channels), ImageData.Upright)
  }
}

private[data] object ImageColumn {

  /** The pixel format of Spark's struct, by its number of channels. */
  private val Formats: Map[Int, Int] =
    Map(1 -> ImageData.Grey, 3 -> ImageData.Bgr, 4 -> ImageData.Bgra)

  def of(found: ResolvedColumn): ImageColumn = new ImageColumn(found.dataType == BinaryType)
}

package firesteel.data

import org.apache.spark.ml.linalg.{Vector, Vectors}
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.types.StructType

import firesteel.bridge.Native
import firesteel.nn.{Precision, Shape, Size2d}

/**
 * The preprocessing that a published model was trained with, like an image processor of
 * `transformers`. An image is resized, cropped at its centre, and normalised.
 *
 * @param resizedSize the size before cropping. With `keepsAspectRatio`, it is a square whose side
 *   is the length that the image's shorter side gets
 * @param roundsCropToEven whether a crop that would start at half a pixel starts at the even pixel,
 *   as in torchvision. Otherwise its start is rounded down
 * @param means of red, green and blue, on a scale of 0 to 255, as are the `deviations`
 */
private[firesteel] final case class ImageProcessor(
    cropSize: Size2d,
    resizedSize: Size2d,
    keepsAspectRatio: Boolean,
    bicubic: Boolean,
    roundsCropToEven: Boolean,
    means: Seq[Double],
    deviations: Seq[Double]) {
  def shape: Shape = Shape(3, cropSize.height, cropSize.width)

  /** Reads a `column` of encoded files, or of Spark's image structs, as the model's input. */
  def sources(
      schema: StructType,
      column: ResolvedColumn,
      appliesOrientation: Boolean,
      precision: Precision): InputSources = {
    val reader = new ProcessedImageReader(this, ImageColumn.of(column), appliesOrientation)
    new InputSources(Seq(Source.withOrigin(schema, column)), reader, precision)
  }
}

/** Reads images through a processor, either as vectors or straight into a block of floats. */
private final class ProcessedImageReader(
    processor: ImageProcessor,
    images: ImageColumn,
    appliesOrientation: Boolean)
    extends FloatCopier
    with InputsReader {
  import processor._

  private val settings: Array[Int] =
    Array(cropSize.height, cropSize.width, resizedSize.height, resizedSize.width) ++
      Seq(keepsAspectRatio, bicubic, roundsCropToEven).map(if (_) 1 else 0)
  private val moments: Array[Float] = (means ++ deviations).map(_.toFloat).toArray

  override def apply(row: InternalRow, positions: Array[Int]): Array[Vector] =
    if (row.isNullAt(positions(0))) null
    else {
      val floats = new Array[Float](shape.size)
      fill(row, positions(0), floats, 0)
      val values = new Array[Double](floats.length)
      java.util.Arrays.setAll(values, (at: Int) => floats(at).toDouble)
      Array(Vectors.dense(values))
    }

  override def denseBlocks(positions: Array[Int]): Seq[DenseBlocks] =
    Seq(new DenseBlocks(this, positions(0), shape))

  override def isCostly: Boolean = true

  override def content(row: InternalRow, positions: Array[Int]): Option[Content] =
    images.content(row, positions(0))

  override def apply(
      row: InternalRow,
      position: Int,
      block: Array[Float],
      offset: Int,
      size: Int): Boolean =
    InvalidRow.handled(skip = true)(fill(row, position, block, offset)).isRight

  private def fill(row: InternalRow, position: Int, block: Array[Float], offset: Int): Unit =
    images.read(row, position)(_.resizedBy { data =>
      import data.{bytes, layout}
      Native.api
        .resizeImageLikePillow(bytes, layout, appliesOrientation, settings, moments, block, offset)
    })
}

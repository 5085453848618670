package firesteel.data

import org.apache.spark.ml.linalg.{Vector, Vectors}
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.ml.image.ImageSchema
import org.apache.spark.sql.types.{BinaryType, StructType}

import firesteel.bridge.Native
import firesteel.nn.{Precision, Shape, Size2d}

/**
 * How a published model wants its images: scaled, cut to their centre, and normalised.
 *
 * @param scaled with `keepsProportions`, both of these are the shorter side
 * @param roundsMargins whether an odd margin is halved to the even side, and not downwards
 * @param means for red, green and blue, in units of a byte; so too the deviations
 */
private[firesteel] final case class ImageProcessor(
    frame: Size2d,
    scaled: Size2d,
    keepsProportions: Boolean,
    cubic: Boolean,
    roundsMargins: Boolean,
    means: Seq[Double],
    deviations: Seq[Double]) {
  def shape: Shape = Shape(3, frame.height, frame.width)

  /** `found` holds encoded files, or Spark's images. */
  def sources(
      schema: StructType,
      found: ResolvedColumn,
      upright: Boolean,
      precision: Precision): InputSources = {
    val reader = new FramedImages(this, found.dataType == BinaryType, upright)
    new InputSources(Seq(Source.withOrigin(schema, found)), reader, precision)
  }
}

private final class FramedImages(framing: ImageProcessor, areFiles: Boolean, upright: Boolean)
    extends FloatCopier
    with InputsReader {
  import framing._

  private val sizes: Array[Int] = Array(frame.height, frame.width, scaled.height, scaled.width) ++
    Seq(keepsProportions, cubic, roundsMargins).map(if (_) 1 else 0)
  private val moments: Array[Double] = (means ++ deviations).toArray

  override def apply(
      row: InternalRow,
      positions: Array[Int]): Array[Vector] =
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

  override def apply(
      row: InternalRow,
      position: Int,
      block: Array[Float],
      at: Int,
      size: Int): Boolean =
    InvalidRow.handled(skip = true)(fill(row, position, block, at)).isRight

  private def fill(row: InternalRow, position: Int, block: Array[Float], at: Int): Unit = {
    def fromPixels(picture: Picture): Unit = {
      import picture.{bytes, height, layout, orientation, width}
      Native.api.framePixels(bytes, height, width, layout, orientation, sizes, moments, block, at)
    }
    val image = row.getStruct(position, if (areFiles) 2 else ImageSchema.columnSchema.length)
    ImageResizer.naming(Source.origin(image)) {
      if (!areFiles) fromPixels(Picture.ofSpark(image))
      else {
        val file = image.getBinary(1)
        val isKnown = Native.api.frameFile(file, upright, sizes, moments, block, at)
        if (!isKnown) fromPixels(JdkDecoder.decode(file, upright))
      }
    }
  }
}

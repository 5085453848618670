package firesteel.data

import java.awt.image.BufferedImage._
import java.awt.image.{BufferedImage, IndexColorModel}
import java.nio.ByteBuffer
import java.nio.file.{Files, Path}
import java.util.zip.CRC32
import javax.imageio.ImageIO

import org.apache.commons.codec.binary.Hex
import org.apache.spark.ml.linalg.Vectors
import org.apache.spark.sql.DataFrame
import org.apache.spark.sql.functions.lit

import firesteel.SparkSuite
import firesteel.ml.{
  NetworkClassificationModel,
  NetworkClassifier,
  NetworkRegressionModel,
  NetworkRegressor
}
import firesteel.ml.persistence.Release
import firesteel.nn.{Conv2d, Flatten, Linear, Sequential}

class ImagesSuite extends SparkSuite {

  /** `sample` gives the band, the line and the column's stored value. */
  private def image(kind: Int, height: Int = 2, width: Int = 3)(sample: (Int, Int, Int) => Int) = {
    val made = new BufferedImage(width, height, kind)
    for (band <- 0 until made.getRaster.getNumBands; y <- 0 until height; x <- 0 until width) {
      made.getRaster.setSample(x, y, band, sample(band, y, x))
    }
    made
  }

  private def folder(images: (String, BufferedImage)*): Path = {
    val path = Files.createTempDirectory(scratch, "images")
    for ((name, picture) <- images) {
      assert(ImageIO.write(picture, name.split('.').last, path.resolve(name).toFile))
    }
    path
  }

  private def read(path: Path, format: String): DataFrame =
    spark.read
      .format(format)
      .load(path.toString)
      .withColumnRenamed(if (format == "image") "image" else "content", "features")
      .withColumn("label", lit(0))

  /** A model whose prediction is its prepared input. */
  private def mirror(shape: Int*) =
    new NetworkRegressor()
      .setNetwork(Flatten())
      .setInputShape(shape.toArray)
      .setLabelCol("features")
      .setMaxIter(0)
      .setPrecision("double")

  private def seen(estimator: NetworkRegressor, data: DataFrame) =
    column(NetworkRegressionModel.load(saved(estimator.fit(data))).transform(data), "prediction")

  private val ramp = (band: Int, y: Int, x: Int) => 10 + 60 * band + 20 * y + 5 * x
  private def planes(bands: Int*) =
    (for (band <- bands; y <- 0 to 1; x <- 0 to 2) yield ramp(band, y, x) / 255.0).toArray

  for (format <- Seq("binaryFile", "image")) {
    test(s"$format gives grey, RGB and alpha as stored, in the channels asked for") {
      def pixels(kind: Int, channels: Int) =
        seen(mirror(channels, 2, 3), read(folder("a.png" -> image(kind)(ramp)), format))
      assertClose(pixels(TYPE_BYTE_GRAY, 1), planes(0), 0)
      assertClose(pixels(TYPE_BYTE_GRAY, 4), planes(0, 0, 0) ++ Array.fill(6)(1.0), 0)
      assertClose(pixels(TYPE_INT_RGB, 3), planes(0, 1, 2), 0)
      assertClose(
        pixels(TYPE_INT_RGB, 1),
        planes(0).map(_ + (0.587 * 60 + 0.114 * 120) / 255),
        1e-15)
      assertClose(pixels(TYPE_INT_ARGB, 3), planes(0, 1, 2), 0)
      assertClose(pixels(TYPE_INT_ARGB, 4), planes(0, 1, 2, 3), 0)
    }
  }

  test("other encodings give the same pixels") {
    def shades(band: Int) = planes(band).map(value => math.round(255 * value).toByte)
    val palette = new IndexColorModel(8, 6, shades(0), shades(1), shades(2))
    val indexed = new BufferedImage(3, 2, TYPE_BYTE_INDEXED, palette)
    indexed.getRaster.setPixels(0, 0, 3, 2, Array.range(0, 6))
    val stripes = Array.tabulate(18)(_ % 3 % 2.0)
    val cases = Seq(
      ("deep.png", image(TYPE_USHORT_GRAY)(ramp(_, _, _) * 257), planes(0, 0, 0), 1e-15),
      ("a.bmp", image(TYPE_3BYTE_BGR)(ramp), planes(0, 1, 2), 0.0),
      ("a.tif", image(TYPE_INT_RGB)(ramp), planes(0, 1, 2), 0.0),
      ("deep.tif", image(TYPE_USHORT_GRAY)(ramp(_, _, _) * 257), planes(0, 0, 0), 1e-15),
      ("palette.gif", indexed, planes(0, 1, 2), 0.0),
      ("palette.tif", indexed, planes(0, 1, 2), 0.0),
      ("bits.wbmp", image(TYPE_BYTE_BINARY)((_, _, x) => x % 2), stripes, 0.0),
      ("palette.png", indexed, planes(0, 1, 2), 0.0),
      ("grey.jpg", image(TYPE_BYTE_GRAY)(ramp), planes(0, 0, 0), 0.03),
      ("colour.jpg", image(TYPE_INT_RGB)(ramp), planes(0, 1, 2), 0.03))
    for ((name, picture, expected, tolerance) <- cases) {
      withClue(name) {
        val data = read(folder(name -> picture), "binaryFile")
        // These tolerances are fractions of the value of white.
        assertClose(seen(mirror(3, 2, 3), data), expected, tolerance / expected.reduce(_ max _))
      }
    }
  }

  test("resizing matches PyTorch's, and it and the normalisation are saved in the model") {
    val expected = recorded("scaled_images")
    val picture = image(TYPE_INT_RGB, 12, 20) { (c, y, x) =>
      expected("image")(240 * c + 20 * y + x).toInt
    }
    val data = read(folder("a.png" -> picture), "binaryFile")
    assertClose(seen(mirror(3, 5, 7).setResize("stretch"), data), expected("smaller"), 1e-12)
    assertClose(seen(mirror(3, 17, 23).setResize("stretch"), data), expected("larger"), 1e-12)
    val normalising = mirror(3, 6, 6)
      .setResize("crop")
      .setChannelMean(Array(0.0, 0.5, 1))
      .setChannelStd(Array(0.25))
    val normalised = expected("crop").zipWithIndex.map { case (value, at) =>
      (value - at / 36 * 0.5) * 4
    }
    assertClose(seen(normalising, data), normalised, 1e-12)
    assertClose(
      normalising.fit(data).predictVector(Vectors.dense(expected("crop"))).toArray,
      normalised,
      1e-12)
    assertRefused("channelMean has 2 values", "3 channels")(
      mirror(3, 6, 6).setChannelMean(Array(0.0, 0)).fit(data))
  }

  test("an EXIF orientation is applied by default, and models and checkpoints keep their setting") {
    val path = folder("a.png" -> image(TYPE_INT_RGB)(ramp)).resolve("a.png")
    // One entry, which says to turn the image a quarter clockwise.
    val exif = Hex.decodeHex("4d4d002a00000008" + "0001" + "011200030000000100060000" + "00000000")
    val named = "eXIf".getBytes ++ exif
    val checksum = new CRC32
    checksum.update(named)
    val chunk = ByteBuffer.allocate(named.length + 8)
    chunk.putInt(exif.length).put(named).putInt(checksum.getValue.toInt)
    Files.write(path, Files.readAllBytes(path).patch(33, chunk.array, 0))
    val data = read(path, "binaryFile")
    assertClose(seen(mirror(3, 2, 3).setApplyExifOrientation(false), data), planes(0, 1, 2), 0)
    val turned = for (band <- 0 to 2; y <- 0 to 2; x <- 0 to 1) yield ramp(band, 1 - x, y) / 255.0
    assertClose(seen(mirror(3, 3, 2), data), turned.toArray, 0)
    assertRefused("3 high and 2 wide")(mirror(3, 2, 3).fit(data))

    for (format <- 1 to 2) {
      val released = s"${Release.folder(format)}/Network"
      assert(
        !NetworkClassificationModel.load(s"${released}ClassificationModel").getApplyExifOrientation)
      assert(!NetworkRegressionModel.load(s"${released}RegressionModel").getApplyExifOrientation)
    }
    def classifier = new NetworkClassifier()
      .setNetwork(Sequential(Flatten(), Linear(2)))
      .setInputShape(Array(3, 2, 2))
      .setResize("stretch")
      .setMaxIter(2)
    for (upright <- Seq(false, true)) {
      val folder = newPath()
      classifier.setApplyExifOrientation(upright).setMaxIter(1).setCheckpointPath(folder).fit(data)
      val resumed = classifier.setCheckpointPath(folder).fit(data)
      assert(resumed.getApplyExifOrientation == upright)
      assert(bits(resumed) == bits(classifier.setApplyExifOrientation(upright).fit(data)))
    }
  }

  test("a bad image is named with its cause, or skipped and counted") {
    val good = image(TYPE_INT_RGB, 40, 40)((c, y, x) => (c + y * x * 37) % 256)
    val path =
      folder("good.png" -> good, "good.jpg" -> good, "small.png" -> image(TYPE_INT_RGB)(ramp))
    def bytes(name: String) = Files.readAllBytes(path.resolve(name))
    Files.write(path.resolve("text.png"), "not a picture".getBytes)
    Files.write(path.resolve("cut.png"), bytes("good.png").take(200))
    Files.write(path.resolve("cut.jpg"), bytes("good.jpg").dropRight(300))
    def classifier() =
      new NetworkClassifier()
        .setNetwork(Sequential(Conv2d(2, 8, 8), Flatten(), Linear(2)))
        .setInputShape(Array(3, 40, 40))
        .setMaxIter(1)
    val causes = Seq(
      "small.png" -> "2 high and 3 wide, but inputShape needs 40 and 40; set resize",
      "text.png" -> "13 bytes are no JPEG",
      "cut.png" -> "cannot be decoded",
      "cut.jpg" -> "cut short")
    for ((name, cause) <- causes) {
      assertRefused(name, cause, "handleInvalid")(
        classifier().fit(read(path.resolve(name), "binaryFile")))
    }
    assertRefused("text.png", "Spark could not decode")(
      classifier().fit(read(path.resolve("text.png"), "image")))

    val all = read(path, "binaryFile")
    val lines = logged("firesteel.train") {
      val model = classifier().setHandleInvalid("skip").fit(all)
      assert(model.summary.skippedRows == 4)
      val names = model.transform(all).collect().map(_.getString(0).takeRight(8))
      assert(names.toSet == Set("good.png", "good.jpg"))
    }
    assert(
      lines.head.matches("WARN .*skipped 4 invalid rows, the first for this cause: The image .*"))
    assertRefused("1 were skipped", "no JPEG")(
      classifier().setHandleInvalid("skip").fit(read(path.resolve("text.png"), "binaryFile")))

    val huge = ByteBuffer.wrap(bytes("good.png")).putInt(16, 30000).putInt(20, 30000)
    Files.write(path.resolve("huge.png"), huge.array)
    assertRefused("30000x30000 pixels", "limit")(
      classifier().fit(read(path.resolve("huge.png"), "binaryFile")))
    assertRefused("Set inputShape")(adam().fit(all))
    assertRefused("features are images", "NetworkClassifier")(ours().fit(all))
  }

  test("skipping leaves out rows without a label or with bad numbers, as a filter would") {
    val bad = spark.createDataFrame(Seq[(org.apache.spark.ml.linalg.Vector, java.lang.Double)](
      (Vectors.zeros(6), null),
      (Vectors.zeros(6), Double.PositiveInfinity),
      (null, 0.0),
      (Vectors.zeros(5), 0.0),
      (Vectors.dense(Array.fill(6)(Double.NaN)), 0.0)))
    val model = adam().setHandleInvalid("skip").fit(bad.toDF("features", "label").union(blobs(40)))
    val expected = adam().fit(blobs(40))
    assert(bits(model) == bits(expected) && model.summary.skippedRows == 5)
    assert(model.summary.accuracy == expected.summary.accuracy)
  }
}

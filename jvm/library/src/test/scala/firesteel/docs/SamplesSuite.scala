package firesteel.docs

import java.awt.image.BufferedImage
import java.nio.file.{Files, Paths}
import javax.imageio.ImageIO

import scala.util.Random

import org.apache.commons.io.FileUtils
import org.apache.spark.ml.linalg.Vectors

import firesteel.SparkSuite
import firesteel.nn.{DenseTensor, NetworkChecks, Shape}

/** The build makes an object of each page's Scala samples. Touching it runs them. */
class SamplesSuite extends NetworkChecks {
  for ((name, run) <- Pages.all) {
    test(s"the samples of $name run") {
      try run()
      finally FileUtils.deleteDirectory(SampleInputs.folder.toFile)
    }
  }

  test("every page that has a Scala sample is among them") {
    val pages = Paths.get("README.md").toFile +: Paths.get("docs").toFile.listFiles
    assert(Pages.all.length == pages.count(page =>
      Files.readString(page.toPath).contains("```scala")))
  }

  test("the layer that the docs write has true gradients, and trains") {
    assertGradients(WritingALayerPage.Example.module, Shape(3), 6, new Random(1))
    assert(WritingALayerPage.Example.train() < 0.005)
  }
}

/** What the samples take for granted. */
abstract class SampleInputs {
  def spark = SparkSuite.session
  def folder = SampleInputs.folder.toString
  def imageNetWeights = "target/resnet18.safetensors"

  // One class, so that L-BFGS stops early.
  def train = {
    val rows = Seq.tabulate(40)(row => (Vectors.sparse(784, Seq(row % 10 -> 1.0)), 0.0))
    spark.createDataFrame(rows).toDF("features", "label").coalesce(1)
  }
  def test = train

  def ratings = {
    val columns =
      Seq("id % 9 as user", "id % 7 as film", "array(id % 3, 5) as genres", "id % 5 as rating")
    spark.range(40).selectExpr(columns: _*).coalesce(1)
  }

  def images = DenseTensor.zeros(2, Shape(1, 28, 28))
  def labels = DenseTensor.zeros(2, Shape(1))

  def photos = {
    for (kind <- Seq("cat", "dog")) {
      val file = Files
        .createDirectories(SampleInputs.folder.resolve(s"photos/$kind"))
        .resolve("1.jpg")
      ImageIO.write(new BufferedImage(30, 20, BufferedImage.TYPE_INT_RGB), "jpg", file.toFile)
    }
    s"$folder/photos"
  }
}

object SampleInputs {
  val folder = Paths.get("target", "tmp", s"samples-${java.util.UUID.randomUUID}")
}

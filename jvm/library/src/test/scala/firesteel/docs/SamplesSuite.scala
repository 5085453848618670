package firesteel.docs

import java.awt.image.BufferedImage
import java.nio.file.{Files, Path, Paths}
import javax.imageio.ImageIO

import scala.util.Random

import org.apache.commons.io.FileUtils
import org.apache.spark.ml.linalg.Vectors

import firesteel.SparkSuite
import firesteel.nn.{DenseTensor, NetworkChecks, Shape}
import manual.current._

/**
 * Runs the Scala samples of the manual in the folder `root`. The build has made an object of each
 * page's samples, and initialising that object runs them.
 */
abstract class ManualSamples(root: Path, pages: Seq[(String, () => AnyRef)]) extends NetworkChecks {
  for ((name, run) <- pages) {
    test(s"the samples of $name run") {
      // ScalaTest would abort the whole run on the error that a failing initialiser throws.
      try run()
      catch { case error: ExceptionInInitializerError => fail(error.getCause) }
      finally FileUtils.deleteDirectory(SampleInputs.folder.toFile)
    }
  }

  test("every page that has a Scala sample is among them") {
    assert(Files.isDirectory(root), s"There is no folder $root. Run `make $root` first.")
    val files = root.resolve("README.md") +: root.resolve("docs").toFile.listFiles.map(_.toPath)
    assert(pages.length == files.count(Files.readString(_).contains("```scala")))
  }
}

/** A program that follows the last release's manual must still compile and run. */
class ReleasedSamplesSuite
    extends ManualSamples(Paths.get("target/released-manual"), manual.released.Pages.all) {
  test("the layer that the released manual writes has true gradients, and trains") {
    // It is found by name, so that the tests also compile before that manual has been extracted.
    val example = Class.forName("manual.released.WritingALayerPage$Example$")
    def member(name: String) = example.getMethod(name).invoke(example.getField("MODULE$").get(null))
    assertGradients(member("module").asInstanceOf[firesteel.nn.Module], Shape(3), 6, new Random(1))
    assert(member("train").asInstanceOf[Double] < 0.005)
  }
}

class SamplesSuite extends ManualSamples(Paths.get("."), Pages.all) {
  test("the layer that the docs write has true gradients, and trains") {
    assertGradients(WritingALayerPage.Example.module, Shape(3), 6, new Random(1))
    assert(WritingALayerPage.Example.train() < 0.005)
  }
}

/** The names that samples use without defining them. The released manual needs all of these. */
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

package firesteel.examples

import java.awt.image.BufferedImage
import java.nio.file.{Files, Paths}
import javax.imageio.ImageIO

import org.apache.spark.ml.linalg.Vector
import org.apache.spark.sql.SparkSession

/**
 * Writes some of Fashion-MNIST's shoes as PNG files, as input for [[FineTuning]]. The arguments are
 * the folder of the data and the folder to write.
 */
object SamplePictures {
  def main(args: Array[String]): Unit = {
    require(args.length == 2, "Give the folder that holds Fashion-MNIST, and the folder to write.")
    val spark = SparkSession.builder().appName("Firesteel sample pictures").getOrCreate()
    try {
      val all = FashionMnist.load(spark, args(0), "t10k", 1)
      for {
        (label, name) <- Seq(5 -> "sandal", 7 -> "sneaker", 9 -> "boot")
        (row, index) <- all.filter(all("label") === label).take(200).zipWithIndex
      } {
        val shades = row.getAs[Vector]("features").toArray.map(value => math.rint(255 * value))
        val picture = new BufferedImage(28, 28, BufferedImage.TYPE_BYTE_GRAY)
        picture.getRaster.setPixels(0, 0, 28, 28, shades)
        val folder = Files.createDirectories(Paths.get(args(1), name))
        ImageIO.write(picture, "png", folder.resolve(s"$index.png").toFile)
      }
    } finally spark.stop()
  }
}

package firesteel.benchmarks

import java.awt.image.BufferedImage
import java.io.ByteArrayOutputStream
import java.nio.file.{Files, Path}
import java.util.SplittableRandom
import javax.imageio.ImageIO

import org.apache.commons.io.FileUtils
import org.apache.spark.sql.{DataFrame, Encoders, SparkSession}

import firesteel.examples.FashionMnist

/**
 * The rows that [[StageWorker]] reads, under the stages' default column names. No text or image
 * occurs twice, because Firesteel would score it only once.
 */
private[benchmarks] final class StageInputs(
    spark: SparkSession,
    fashionMnist: String,
    tables: String)
    extends AutoCloseable {
  private val scratch: Path = Files.createTempDirectory("firesteel-stages")

  def clothes(count: Int): DataFrame =
    FashionMnist.load(spark, fashionMnist, "train", 2).limit(count)

  def hashedWords(count: Int): DataFrame = HashedWords.rows(spark, count)

  /** The Adult census table, which has 48,842 rows, repeated `copies` times. */
  def adults(copies: Int): DataFrame =
    Seq.fill(copies)(spark.read.parquet(s"$tables/adult.parquet")).reduce(_.union(_))

  def reviews(count: Int): DataFrame = spark.read.parquet(s"$tables/reviews.parquet")
    .selectExpr("`Review Text` as text", "`Recommended IND` as label")
    .where("text is not null")
    .limit(2 * count)
    .dropDuplicates("text")
    .orderBy("text")
    .limit(count)

  /** JPEG files of 500 by 375 pixels. Each is cut from one wide picture, a pixel further along. */
  def photos(count: Int): DataFrame = {
    val picture = waves(500 + count, 375)
    val files = Seq.tabulate(count) { left =>
      val file = new ByteArrayOutputStream
      ImageIO.write(picture.getSubimage(left, 0, 500, 375), "jpg", file)
      file.toByteArray
    }
    spark.createDataset(files)(Encoders.BINARY).toDF("content")
  }

  /** The same rows, read from two Parquet files. It replaces the files of the call before. */
  def throughParquet(rows: DataFrame): DataFrame = {
    rows.repartition(2).write.mode("overwrite").parquet(s"$scratch/rows")
    spark.read.parquet(s"$scratch/rows")
  }

  override def close(): Unit = FileUtils.deleteDirectory(scratch.toFile)

  /** Smooth waves with a little noise, which take about as long to decode as a photo. */
  private def waves(width: Int, height: Int): BufferedImage = {
    val random = new SplittableRandom(0)
    val image = new BufferedImage(width, height, BufferedImage.TYPE_INT_RGB)
    for (y <- 0 until height; x <- 0 until width) {
      def level(period: Int): Int =
        (112 + 100 * math.sin((x + 3.0 * y) / period)).toInt + random.nextInt(32)
      image.setRGB(x, y, level(23) << 16 | level(41) << 8 | level(67))
    }
    image
  }
}

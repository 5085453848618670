package firesteel.examples

import java.io.{DataInputStream, FileInputStream, FileNotFoundException}
import java.nio.file.{Files, Paths}
import java.util.zip.GZIPInputStream

import org.apache.spark.ml.linalg.Vectors
import org.apache.spark.sql.{DataFrame, SparkSession}

/** Loads Zalando Research's Fashion-MNIST: 28x28 greyscale images of clothes, in ten classes. */
object FashionMnist {
  val Pixels: Int = 28 * 28

  /** The training and test sets, each with one partition for each core. */
  def splits(spark: SparkSession, folder: String): (DataFrame, DataFrame) = {
    val partitions = spark.sparkContext.defaultParallelism
    (load(spark, folder, "train", partitions), load(spark, folder, "t10k", partitions))
  }

  /** `split` is `train` or `t10k`. The columns are `features`, from 0 to 1, and `label`. */
  def load(spark: SparkSession, folder: String, split: String, partitions: Int): DataFrame = {
    val images = readIdx(folder, s"$split-images-idx3-ubyte", Pixels)
    val labels = readIdx(folder, s"$split-labels-idx1-ubyte", 1)
    require(
      images.length == labels.length * Pixels,
      s"'$folder' has unequal numbers of images and labels.")
    // The data is broadcast, because a parallelised collection would be sent again with every task.
    val shared = spark.sparkContext.broadcast((images, labels))
    val rows = spark.sparkContext
      .parallelize(labels.indices, partitions)
      .map { row =>
        val (images, labels) = shared.value
        val pixels = Array.tabulate(Pixels)(pixel => (images(row * Pixels + pixel) & 0xff) / 255.0)
        (Vectors.dense(pixels), labels(row).toDouble)
      }
    spark.createDataFrame(rows).toDF("features", "label")
  }

  /** Reads the items of an IDX file of bytes, which may be gzipped, as it is published, or unpacked. */
  private def readIdx(folder: String, name: String, itemBytes: Int): Array[Byte] = {
    val file = Seq(s"$name.gz", name)
      .map(Paths.get(folder, _))
      .find(Files.exists(_))
      .getOrElse(throw new FileNotFoundException(s"The folder '$folder' has no $name.gz."))
    val stored = new FileInputStream(file.toFile)
    val unpacked = if (file.toString.endsWith(".gz")) new GZIPInputStream(stored) else stored
    val in = new DataInputStream(unpacked)
    try {
      // In this number, 0x08 means unsigned bytes, and the last byte counts the dimensions. Their
      // sizes follow it, and the first is the number of items.
      val magic = in.readInt()
      require(magic == 0x801 || magic == 0x803, s"'$file' is not an IDX file of bytes.")
      val items = Seq.fill(magic & 0xff)(in.readInt()).head
      val bytes = in.readAllBytes()
      require(bytes.length == items.toLong * itemBytes, s"'$file' is cut short. Fetch it again.")
      bytes
    } finally in.close()
  }
}

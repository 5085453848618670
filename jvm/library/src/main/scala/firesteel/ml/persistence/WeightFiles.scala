package firesteel.ml.persistence

import java.io.OutputStream

import org.apache.hadoop.fs.{FileSystem, LocalFileSystem, Path}
import org.apache.spark.sql.SparkSession

import firesteel.DurableFile
import firesteel.nn.io.SafetensorsReader

/** Reads and writes safetensors files at paths that users give, on any Hadoop file system. */
private[firesteel] object WeightFiles {

  /** The name of the weights file in a saved model's folder. */
  val InModel: String = "weights.safetensors"

  /**
   * The path's file system. Local files skip Hadoop's `.crc` files, which would go stale if PyTorch
   * wrote the weights again.
   */
  def fileSystem(spark: SparkSession, path: String): FileSystem =
    new Path(path).getFileSystem(spark.sessionState.newHadoopConf()) match {
      case local: LocalFileSystem => local.getRawFileSystem
      case other => other
    }

  /** Reads a safetensors file, or the weights of a saved model if `path` is a folder. */
  def read[A](spark: SparkSession, path: String)(read: SafetensorsReader => A): A = {
    val files = fileSystem(spark, path)
    val named = SafeOverwrite.current(files, new Path(path))
    val file = if (files.getFileStatus(named).isDirectory) new Path(named, InModel) else named
    val length = files.getFileStatus(file).getLen
    val in = files.open(file)
    try read(new SafetensorsReader(in, length, file.toString))
    finally in.close()
  }

  def write(spark: SparkSession, path: String)(write: OutputStream => Unit): Unit = {
    val files = fileSystem(spark, path)
    require(
      !files.exists(new Path(path)) || files.getFileStatus(new Path(path)).isFile,
      s"'$path' is a folder. Give saveWeights the name of a file.")
    SafeOverwrite(files, new Path(path))(DurableFile.create(files, _)(write))
  }
}

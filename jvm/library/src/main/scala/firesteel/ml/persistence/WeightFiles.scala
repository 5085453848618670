package firesteel.ml.persistence

import java.io.OutputStream

import org.apache.hadoop.fs.{FileSystem, LocalFileSystem, Path}
import org.apache.spark.sql.SparkSession

import firesteel.DurableFile
import firesteel.nn.io.SafetensorsReader

/** Safetensors files that users name, on any Hadoop file system. */
private[firesteel] object WeightFiles {
  val InModel: String = "weights.safetensors"

  /** Without Hadoop's checksum files, which would go stale when PyTorch writes the weights again. */
  def fileSystem(spark: SparkSession, path: String): FileSystem =
    new Path(path).getFileSystem(spark.sessionState.newHadoopConf()) match {
      case local: LocalFileSystem => local.getRawFileSystem
      case other => other
    }

  /** Reads a file, or the one in a saved model. */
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

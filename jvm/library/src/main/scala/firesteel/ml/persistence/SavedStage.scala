package firesteel.ml.persistence

import java.io.{CharConversionException, FileNotFoundException, IOException, InputStream}
import java.util.zip.{CRC32C, CheckedInputStream}

import scala.util.control.NonFatal

import com.fasterxml.jackson.core.JsonProcessingException
import com.fasterxml.jackson.databind.JsonNode
import org.apache.hadoop.fs.{FileStatus, FileSystem, Path}
import org.apache.hadoop.io.compress.CompressionCodecFactory
import org.apache.spark.ml.classification.FiresteelShim
import org.apache.spark.ml.param.Params
import org.apache.spark.ml.util.MLReader
import org.apache.spark.sql.SparkSession

import firesteel.{Json, Messages}
import firesteel.nn.io.{NetworkWeights, SafetensorsReader}
import firesteel.nn.plan.FlatGraph
import firesteel.nn.tensors.Heap

/**
 * Reads a saved stage, which is a Spark ML directory: one line of JSON in `metadata/` and, for a
 * model, a safetensors file of weights. Every part is checked against its checksum.
 */
private[firesteel] final class SavedStage private (val spark: SparkSession, requestedPath: String) {
  import SavedStage._

  private val files: FileSystem = WeightFiles.fileSystem(spark, requestedPath)
  private val folder: Path = SafeOverwrite.current(files, new Path(requestedPath))
  private val metadataLine: Array[Byte] = readMetadata()
  private val metadata: JsonNode =
    try Json.mapper.readTree(metadataLine)
    catch {
      case _: JsonProcessingException | _: CharConversionException =>
        refuse(s"its metadata is damaged. $Advice")
    }

  def path: String = folder.toString
  def uid: String = metadata.path("uid").asText
  def formatVersion: Long = metadata.path("formatVersion").asLong(FormatVersion)
  def isOf(stage: Class[_]): Boolean = metadata.path("class").asText == stage.getName

  def restoreParams[S <: Params](stage: S): S = withParamErrors {
    FiresteelShim.restoreParams(metadata.toString, stage)
    stage
  }

  /** Reads one of the boolean `flags` that [[StageWriter]] added to the metadata. */
  def flag(name: String): Boolean =
    if (metadata.path(name).isBoolean) metadata.path(name).asBoolean
    else refuse(s"its metadata is damaged: it lacks $name. $Advice")

  /** Reads the weights. `graph` is the network that the saved params describe. */
  def weights(graph: => FlatGraph): NetworkWeights = {
    val described = withParamErrors(graph)
    val file = new Path(folder, WeightFiles.InModel)
    val length = lengthOf(WeightFiles.InModel)
    val in = new CheckedInputStream(files.open(file), new CRC32C)
    val learned =
      try NetworkWeights.read(new SafetensorsReader(in, length, file.toString), described)
      finally in.close()
    if (in.getChecksum.getValue != metadata.path(ChecksumKey).asLong(-1)) {
      refuse(s"its weights are damaged, or not those that were saved with it. $Advice")
    }
    learned
  }

  /** Reads and parses another file that was saved beside the weights. */
  def attachment[A](name: String)(parse: Array[Byte] => A): A = {
    // Parsing takes several times the file's size on the heap.
    Heap.require(8 * lengthOf(name), s"The $name of '$requestedPath'")
    val in = new CheckedInputStream(files.open(new Path(folder, name)), new CRC32C)
    val bytes =
      try in.readAllBytes()
      finally in.close()
    if (in.getChecksum.getValue != metadata.path(checksumKeyOf(name)).asLong(-1)) {
      refuse(s"its $name is damaged, or not the one that was saved with it. $Advice")
    }
    withParamErrors(parse(bytes))
  }

  private def lengthOf(name: String): Long =
    try files.getFileStatus(new Path(folder, name)).getLen
    catch { case _: FileNotFoundException => refuse(s"it lacks $name. $Advice") }

  private def refuse(problem: String, cause: Throwable = null): Nothing =
    throw new IOException(s"Cannot load '$requestedPath': $problem", cause)

  /** Spark's parser throws many kinds of exception for bad params. This turns them into one message. */
  private def withParamErrors[A](read: => A): A =
    try read
    catch {
      case NonFatal(cause) =>
        val reason = Messages.reason(cause)
        refuse(s"its params are damaged, or from a newer Firesteel. $reason", cause)
    }

  private def readMetadata(): Array[Byte] = {
    val part = metadataFile
    // Parsing takes several times the file's size on the heap.
    Heap.require(8 * part.getLen, s"The metadata of '$requestedPath'")
    // Spark compresses its own stages' metadata when the cluster's settings say so.
    val codec = Option(new CompressionCodecFactory(files.getConf).getCodec(part.getPath))
    val raw = files.open(part.getPath)
    val in = codec.fold[InputStream](raw)(_.createInputStream(raw))
    try in.readAllBytes()
    finally in.close()
  }

  private def metadataFile: FileStatus = {
    val all =
      try files.listStatus(new Path(folder, "metadata"))
      catch {
        case _: FileNotFoundException =>
          refuse("it has no metadata folder. Give the path that was passed to save.")
      }
    val part = all.find(file => file.getPath.getName.startsWith("part-") && file.getLen > 0)
    part.getOrElse(refuse(s"its metadata is empty. $Advice"))
  }

  private def expect(classes: Seq[Class[_]]): SavedStage = {
    if (!classes.exists(isOf)) {
      val savedClass = metadata.path("class").asText
      refuse(s"it holds a $savedClass, not a ${classes.head.getName}. Load it with that class.")
    }
    if (formatVersion > FormatVersion) {
      refuse(
        s"it has format $formatVersion, and this Firesteel reads up to $FormatVersion. " +
          "Upgrade Firesteel.")
    }
    // Stages that Spark saved, and those of Firesteel's first release, have no checksum.
    val checksum = Option(metadata.get(MetadataChecksum.Key))
    if (checksum.exists(_.asLong(-1) != MetadataChecksum.expectedIn(metadataLine))) {
      refuse(
        s"its metadata is damaged, or was edited. $Advice " +
          s"To keep an edit, remove the field ${MetadataChecksum.Key}.")
    }
    this
  }
}

private[firesteel] object SavedStage {

  /**
   * Format 2 adds embedding tables, named inputs and params to format 1. Format 3 adds label
   * transforms and text columns, and applies every setting in a pretrained model's files.
   */
  private[persistence] val FormatVersion: Long = 3
  private[persistence] val ChecksumKey: String = "weightsCrc32c"
  private val Advice: String = "Copy or save it again."

  private[persistence] def checksumKeyOf(attachment: String): String = s"$attachment.crc32c"

  /** An `MLReader` that accepts a stage saved by any of these classes. */
  def reader[S](classes: Class[_]*)(make: SavedStage => S): MLReader[S] = new MLReader[S] {
    override def load(path: String): S = make(new SavedStage(sparkSession, path).expect(classes))
  }
}

package firesteel.ml.persistence

import java.io.OutputStream
import java.util.zip.{CRC32C, CheckedOutputStream}

import com.fasterxml.jackson.databind.node.ObjectNode
import org.apache.hadoop.fs.Path
import org.apache.spark.ml.param.{Param, Params}

import firesteel.{DurableFile, Json}

/**
 * Writes the directory that [[SavedStage]] reads. It captures the stage's params when it is
 * created.
 *
 * @param encode returns a param's value as JSON, or `None` if the param is not saved
 * @param weights writes a model's safetensors file
 * @param flags further boolean fields of the metadata
 * @param attachments the contents of any other files, by name
 */
private[firesteel] final class StageWriter(
    stage: Params,
    encode: (Param[Any], Any) => Option[String],
    weights: Option[OutputStream => Unit] = None,
    flags: Map[String, Boolean] = Map.empty,
    attachments: Map[String, Array[Byte]] = Map.empty)
    extends SafeOverwrite.Writer {
  private val json = Json.mapper
  private val metadata: ObjectNode = json
    .createObjectNode()
    .put("class", stage.getClass.getName)
    .put("uid", stage.uid)
    .put("formatVersion", SavedStage.FormatVersion)
  for ((name, value) <- flags) metadata.put(name, value)
  addParams("paramMap", stage.get(_))
  addParams("defaultParamMap", stage.getDefault(_))

  override protected def saveImpl(path: String): Unit = {
    for (write <- weights) {
      metadata.put(SavedStage.ChecksumKey, create(path, WeightFiles.InModel)(write))
    }
    for ((name, bytes) <- attachments) {
      metadata.put(SavedStage.checksumKeyOf(name), create(path, name)(_.write(bytes)))
    }
    metadata.put("timestamp", System.currentTimeMillis()).put("sparkVersion", sparkSession.version)
    create(path, "metadata/part-00000")(_.write(MetadataChecksum.appendedTo(metadata)))
  }

  private def addParams(key: String, valueOf: Param[Any] => Option[Any]): Unit = {
    val all = metadata.putObject(key)
    for {
      param <- stage.params.map(_.asInstanceOf[Param[Any]])
      value <- valueOf(param)
      text <- encode(param, value)
    } all.replace(param.name, json.readTree(text))
  }

  /** Writes one file, and returns its checksum. */
  private def create(folder: String, name: String)(write: OutputStream => Unit): Long = {
    val files = WeightFiles.fileSystem(sparkSession, folder)
    DurableFile.create(files, new Path(folder, name)) { file =>
      val out = new CheckedOutputStream(file, new CRC32C)
      write(out)
      out.getChecksum.getValue
    }
  }
}

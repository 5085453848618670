package firesteel.pretrained.stages

import java.io.IOException

import org.apache.hadoop.fs.Path
import org.apache.spark.sql.SparkSession

import firesteel.DurableFile
import firesteel.ml.persistence.{SafeOverwrite, WeightFiles}
import firesteel.nn.io.Safetensors
import firesteel.nn.io.Safetensors.Flat
import firesteel.pretrained.files.ModelFiles

/** Writes the folder of `savePretrained`, which appears only once it is complete. */
private[firesteel] object ExportedFolder {

  /** `tensors` has the contents of each safetensors file, by its name. */
  def write(path: String, settings: ModelFiles, tensors: Map[String, Seq[Flat]]): Unit = {
    val files = WeightFiles.fileSystem(SparkSession.active, path)
    if (files.exists(new Path(path)))
      throw new IOException(s"Path $path already exists. Give a new one.")
    SafeOverwrite(files, new Path(path)) { folder =>
      for (name <- settings.contents.keys) {
        // Python would not read the byte order mark that an editor may have added.
        val content = ModelFiles.written(settings.json(name).node)
        DurableFile.create(files, new Path(folder, name))(_.write(content))
      }
      for ((name, vectors) <- tensors)
        DurableFile.create(files, new Path(folder, name))(Safetensors.write(_, vectors))
    }
  }
}

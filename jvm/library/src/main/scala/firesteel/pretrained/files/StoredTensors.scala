package firesteel.pretrained.files

import java.io.{IOException, InputStream}

import scala.collection.mutable

import firesteel.nn.io.Safetensors.Flat
import firesteel.nn.io.SafetensorsReader
import firesteel.nn.tensors.Values

/**
 * The tensors of a published model, in one safetensors file or split over several. The files are
 * streams, so `fill` can be called only once.
 */
private[firesteel] final class StoredTensors private (
    model: String,
    readers: Seq[SafetensorsReader]) {
  private val readerOf: Map[String, SafetensorsReader] =
    readers.flatMap(reader => reader.names.map(_ -> reader)).toMap

  def has(name: String): Boolean = readerOf.contains(name)

  /**
   * Finds a stored tensor that is not `wanted` although its name differs from a wanted one only in
   * its numbers. That means that the file has more layers than the config.
   */
  def leftOver(wanted: Seq[String]): Option[String] = {
    // Both `encoder.layer.3.bias` and a ResNet's `layer3.0.bias` get a # for each number.
    def kindOf(name: String): String = name.replaceAll("(?<=\\.)\\d+(?=\\.)|(?<=^layer)\\d+", "#")
    val kinds = wanted.map(kindOf).toSet
    readerOf.keySet.diff(wanted.toSet).toSeq.sorted.find(name => kinds(kindOf(name)))
  }

  /** Fills flat vectors of weights. Each of their slices names the stored tensor that it takes. */
  def fill(vectors: Seq[Flat]): Unit = {
    for (slice <- vectors.flatMap(_.slices).find(slice => !has(slice.name))) {
      throw new IOException(
        s"The weights of '$model' lack '${slice.name}', so they are not those that its " +
          s"${ModelFiles.ConfigJson} describes. Copy the model again.")
    }
    for (reader <- readers) {
      reader.fill(vectors.map(vector =>
        vector.copy(slices = vector.slices.filter(slice => readerOf(slice.name) eq reader))))
    }
  }
}

private[firesteel] object StoredTensors {
  val FileName: String = "model.safetensors"
  private val Index: String = s"$FileName.index.json"
  private val Pickled: Seq[String] = Seq("pytorch_model.bin", "pytorch_model.bin.index.json")

  /**
   * Opens the model's weights for `use`. `within` is empty, or the name of a subfolder with a slash
   * after it.
   */
  def using[A](folder: ModelFolder, within: String)(use: StoredTensors => A): A =
    reading(folder, fileNames(folder, within).map(within + _)) { readers =>
      use(new StoredTensors(folder.model, readers))
    }

  /** Reads every tensor of a small file into memory. */
  def whole(folder: ModelFolder, name: String): Map[String, Values] =
    reading(folder, Seq(name))(_.head.readAll())

  /** Opens these files for `use`, and closes them afterwards. */
  private def reading[A](
      folder: ModelFolder,
      names: Seq[String])(use: Seq[SafetensorsReader] => A): A = {
    val streams = mutable.ArrayBuffer.empty[InputStream]
    try {
      use(names.map { name =>
        if (!folder.has(name))
          throw new IOException(s"The model '${folder.model}' lacks $name. Copy it again.")
        val file = folder.file(name)
        streams += file.open()
        new SafetensorsReader(
          streams.last,
          file.length,
          file.path,
          Some("Delete it, and copy or download it again."))
      })
    } finally streams.foreach(_.close())
  }

  /**
   * The files that hold the weights: the single one, or the shards that an index lists. If there
   * are none, it throws an error that says why.
   */
  private def fileNames(folder: ModelFolder, within: String): Seq[String] =
    if (folder.has(within + FileName)) Seq(FileName)
    else if (folder.has(within + Index)) {
      val index = new ModelFiles(folder.model, folder.read(Seq(within + Index)))
      val shards = index.json(within + Index).within("weight_map")
      shards.keys.map(shards.text(_, "")).distinct
    } else if (Pickled.exists(name => folder.has(within + name))) {
      throw new IOException(
        s"The model '${folder.model}' has only pickled weights, which can run code, and are never " +
          "read. Load it in Python and save it again, which writes safetensors, and give that folder.")
    } else {
      throw new IOException(
        s"The model '${folder.model}' lacks $within$FileName. Firesteel reads only safetensors, and " +
          "no ONNX, OpenVINO, GGUF, TensorFlow or Flax files. Use the model that those were exported " +
          "from or, for an adapter, copy its base model's files beside it.")
    }
}

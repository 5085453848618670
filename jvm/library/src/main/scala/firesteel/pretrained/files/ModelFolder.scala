package firesteel.pretrained.files

import java.io.{FileNotFoundException, IOException, InputStream}
import java.nio.charset.StandardCharsets.UTF_8

import scala.util.Try

import org.apache.hadoop.conf.Configuration
import org.apache.hadoop.fs.{FileSystem, LocalFileSystem, Path}

/** One file of a model, which has not been opened yet. */
private[firesteel] final class ModelFile(
    val path: String,
    val length: Long,
    val open: () => InputStream)

/** Where a published model's files come from: a folder, or the Hub. */
private[firesteel] trait ModelFolder {

  /** The name that error messages give the model. */
  def model: String

  /** Whether the model has this file. This does not download it. */
  def has(name: String): Boolean

  /** The file of this name. A model on the Hub downloads it now, unless it is cached. */
  def file(name: String): ModelFile

  /** Whether it is impossible to tell if the model has this file, which happens only offline. */
  def isUnknown(name: String): Boolean = false

  /** Refuses to go on if it cannot tell whether the model has this file. */
  def checkKnown(name: String): Unit = ()

  /** The loader calls this once a model has loaded from these files without an error. */
  def confirm(): Unit = ()

  /** Returns the contents of those of the named files that the model has. */
  final def read(names: Seq[String]): Map[String, Array[Byte]] =
    names.filter(has).map { name =>
      val found = file(name)
      if (found.length > ModelFolder.MaxSmallFileBytes) {
        throw new IOException(
          s"The $name of '$model' has ${found.length} bytes, which is too large for such a file.")
      }
      val in = found.open()
      try name -> in.readAllBytes()
      finally in.close()
    }.toMap
}

private[firesteel] object ModelFolder {

  /** The limit for a file that `read` holds in memory, such as a config or a tokenizer. */
  private val MaxSmallFileBytes: Long = 128L << 20

  /**
   * The start of the placeholder that Git LFS leaves for a file that it has not fetched, which is
   * under 1 KiB.
   */
  private val LfsPointer: String = "version https://git-lfs"

  /**
   * Opens the folder with this name if there is one. Otherwise the name is an id on the Hub, which
   * may end in `@revision`.
   */
  def named(name: String, hadoop: Configuration, environment: Map[String, String]): ModelFolder = {
    require(
      name != null && name.trim.nonEmpty,
      "A model needs a name: an id on the Hub, or a folder.")
    val path = new Path(name)
    // The raw local file system does not read or verify Hadoop's .crc files.
    def files: FileSystem = path.getFileSystem(hadoop) match {
      case local: LocalFileSystem => local.getRawFileSystem
      case other => other
    }
    def isFolder: Boolean =
      try files.getFileStatus(path).isDirectory
      catch { case _: FileNotFoundException => false }
    name.trim match {
      // A Hub id must still work if the default file system cannot be reached.
      case Hub.Name(id, revision) if !Try(isFolder).getOrElse(false) =>
        new HubFolder(new Hub(environment), id, Option(revision).getOrElse("main"))
      case _ if isFolder => new InFileSystem(name, files, path)
      case _ =>
        throw new IOException(
          s"'$name' is no folder, and no id on the Hub such as owner/model. Give the folder that " +
            s"holds the model's ${ModelFiles.ConfigJson}.")
    }
  }

  /**
   * Checks that a file name, which may come from another of the model's files, stays inside the
   * model's folder.
   */
  def checked(model: String, name: String): String = {
    require(
      name.split("[/\\\\]", -1).forall(part =>
        part.nonEmpty && part != ".." && !part.contains(':')),
      s"The model '$model' names the file '$name', which lies outside its folder.")
    name
  }

  /** A model's folder on any Hadoop file system. */
  private final class InFileSystem(val model: String, files: FileSystem, folder: Path)
      extends ModelFolder {
    override def has(name: String): Boolean = files.exists(pathOf(name))

    override def file(name: String): ModelFile = {
      val path = pathOf(name)
      val length = files.getFileStatus(path).getLen
      if (length < 1024 && isLfsPointer(path)) {
        throw new IOException(
          s"The $name of '$model' is a Git LFS pointer, and not the file itself. Run git lfs pull " +
            "in its repository.")
      }
      new ModelFile(path.toString, length, () => files.open(path))
    }

    private def isLfsPointer(path: Path): Boolean = {
      val in = files.open(path)
      try new String(in.readNBytes(LfsPointer.length), UTF_8) == LfsPointer
      finally in.close()
    }

    private def pathOf(name: String): Path = new Path(folder, checked(model, name))
  }
}

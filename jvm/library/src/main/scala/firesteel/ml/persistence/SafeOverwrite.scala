package firesteel.ml.persistence

import java.io.IOException
import java.nio.charset.StandardCharsets.UTF_8
import java.util.UUID

import scala.util.Try

import org.apache.hadoop.fs.{FileSystem, Path}
import org.apache.spark.ml.util.MLWriter

/**
 * Replaces a file or a folder so that a failure at any point leaves a whole one. Hadoop cannot swap
 * two paths, so the earlier one steps aside first, and readers look there if nothing took its
 * place.
 */
private[firesteel] object SafeOverwrite {
  def apply(files: FileSystem, path: Path)(write: Path => Unit): Unit = {
    val target = files.makeQualified(path)
    val earlier = aside(files, path)
    val partial = new Path(s"$target.${UUID.randomUUID}.part")
    def move(from: Path, to: Path): Unit =
      if (files.exists(to) || !files.rename(from, to)) {
        throw new IOException(s"Cannot rename '$from' to '$to'. Is another job saving there?")
      }
    try {
      write(partial)
      if (files.exists(target)) {
        files.delete(earlier, true)
        move(target, earlier)
      }
      move(partial, target)
    } catch {
      case failure: Throwable =>
        Try(if (!files.exists(target) && files.exists(earlier)) move(earlier, target))
        Try(files.delete(partial, true))
        throw failure
    }
    files.delete(earlier, true)
  }

  /** Where the latest whole form of `path` is. */
  def current(files: FileSystem, path: Path): Path =
    if (!files.exists(path) && files.exists(aside(files, path))) aside(files, path) else path

  /** Readers must find this name, and no user's file may have it, so it holds a digest. */
  private def aside(files: FileSystem, path: Path): Path = {
    val target = files.makeQualified(path)
    val digest = UUID.nameUUIDFromBytes(s"firesteel ${target.getName}".getBytes(UTF_8))
    new Path(s"$target.$digest.replaced")
  }

  /** Spark's own writers delete the earlier copy before they write. */
  abstract class Writer extends MLWriter {
    override def save(path: String): Unit = {
      val files = WeightFiles.fileSystem(sparkSession, path)
      if (!shouldOverwrite && files.exists(current(files, new Path(path)))) {
        throw new IOException(
          s"Path $path already exists. To overwrite it, use write.overwrite().save(path).")
      }
      SafeOverwrite(files, new Path(path))(partial => saveImpl(partial.toString))
    }
  }
}

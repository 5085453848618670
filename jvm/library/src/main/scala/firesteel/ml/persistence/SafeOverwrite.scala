package firesteel.ml.persistence

import java.io.IOException
import java.nio.charset.StandardCharsets.UTF_8
import java.util.UUID

import scala.util.Try

import org.apache.hadoop.fs.{FileSystem, Path}
import org.apache.spark.ml.util.MLWriter

/**
 * Replaces a file or a folder in such a way that a failure at any point leaves a complete copy.
 *
 * The new copy is written under a temporary name. Hadoop cannot swap two paths, so the old copy is
 * then renamed to a backup before the new one takes its place. Readers fall back to that backup if
 * the path itself is missing.
 */
private[firesteel] object SafeOverwrite {
  def apply(files: FileSystem, path: Path)(write: Path => Unit): Unit = {
    val target = files.makeQualified(path)
    val backup = backupOf(files, path)
    val partial = new Path(s"$target.${UUID.randomUUID}.part")
    def move(from: Path, to: Path): Unit =
      if (files.exists(to) || !files.rename(from, to)) {
        throw new IOException(s"Cannot rename '$from' to '$to'. Is another job saving there?")
      }
    try {
      write(partial)
      if (files.exists(target)) {
        files.delete(backup, true)
        move(target, backup)
      }
      move(partial, target)
    } catch {
      case failure: Throwable =>
        Try(if (!files.exists(target) && files.exists(backup)) move(backup, target))
        Try(files.delete(partial, true))
        throw failure
    }
    files.delete(backup, true)
  }

  /**
   * The path to read: `path` itself, or its backup if a save was interrupted between the two
   * renames.
   */
  def current(files: FileSystem, path: Path): Path =
    if (!files.exists(path) && files.exists(backupOf(files, path))) backupOf(files, path) else path

  /**
   * The backup's name. Readers must be able to derive it, and it must not collide with a user's
   * file, so it contains a digest of the target's name.
   */
  private def backupOf(files: FileSystem, path: Path): Path = {
    val target = files.makeQualified(path)
    val digest = UUID.nameUUIDFromBytes(s"firesteel ${target.getName}".getBytes(UTF_8))
    new Path(s"$target.$digest.replaced")
  }

  /**
   * An `MLWriter` that overwrites safely. Spark's own writers delete the old copy before they
   * write.
   */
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

package firesteel

import java.io.OutputStream

import org.apache.hadoop.fs.{FileSystem, Path}

/**
 * Writes a new file and syncs it to disk. Callers rename the file afterwards, and without the sync
 * a power cut could leave an empty file under the final name.
 */
private[firesteel] object DurableFile {
  def create[A](files: FileSystem, path: Path)(write: OutputStream => A): A = {
    val out = files.create(path, false)
    try {
      val result = write(out)
      // Object stores may not support hsync. There, closing the file makes it durable.
      try out.hsync()
      catch { case _: UnsupportedOperationException => }
      result
    } finally out.close()
  }
}

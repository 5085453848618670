package firesteel.ml.persistence

import java.io.{FilterOutputStream, IOException, OutputStream}
import java.net.URI

import org.apache.hadoop.fs.permission.FsPermission
import org.apache.hadoop.fs.{Path, RawLocalFileSystem, Syncable}

/** Local files under the scheme `faulty`. Each change first calls `FaultyFileSystem.before`. */
class FaultyFileSystem extends RawLocalFileSystem {
  override def getUri = URI.create("faulty:///")
  override def getScheme = "faulty"

  override def rename(from: Path, to: Path) = {
    FaultyFileSystem.before("rename")
    // As on HDFS.
    !exists(to) && super.rename(from, to)
  }

  override def delete(path: Path, recursive: Boolean) = {
    FaultyFileSystem.before("delete")
    super.delete(path, recursive)
  }

  override protected def createOutputStreamWithMode(
      path: Path,
      append: Boolean,
      permission: FsPermission): OutputStream = {
    FaultyFileSystem.before("create")
    new FilterOutputStream(super.createOutputStreamWithMode(path, append, permission))
      with Syncable {
      override def hflush() = ()
      override def hsync() = FaultyFileSystem.before("hsync")

      override def write(bytes: Array[Byte], offset: Int, length: Int) = {
        out.write(bytes, offset, length / 2)
        FaultyFileSystem.before("write")
        out.write(bytes, offset + length / 2, length - length / 2)
      }
    }
  }
}

object FaultyFileSystem {
  val Setting = "spark.hadoop.fs.faulty.impl" -> classOf[FaultyFileSystem].getName

  @volatile
  var before = (_: String) => ()

  /** Whether `code` met the fault at change number `at`. After a `crash`, no later one works. */
  def failing(at: Int, crash: Boolean)(code: => Any): Boolean = {
    var changes = 0
    before = _ => {
      changes += 1
      if (changes == at || (crash && changes > at)) throw new IOException("injected")
    }
    try code
    catch { case fault: IOException if fault.getMessage == "injected" => }
    finally before = _ => ()
    changes >= at
  }
}

package firesteel.train.transfer

import java.io.{File, IOException, RandomAccessFile}
import java.nio.file.Files
import java.nio.{ByteBuffer, ByteOrder}

import org.apache.spark.ml.classification.FiresteelShim

import firesteel.nn.Precision
import firesteel.nn.tensors.{ValueStore, Values}

/**
 * A vector in a temporary file among Spark's own, which starts as zeros. The operating system keeps
 * it in memory while there is room, and unlike native memory it cannot make a container exceed its
 * limit.
 */
private final class DiskValues(val length: Int, val precision: Precision)
    extends ValueStore with AutoCloseable {

  private val folder: File = FiresteelShim.localFolder

  /** A `FileChannel` would close for all readers when one of them is interrupted. */
  private val file: RandomAccessFile = reporting {
    val path = File.createTempFile("firesteel", ".values", folder)
    // The name goes at once, so that no file outlives this process.
    try new RandomAccessFile(path, "rw")
    finally Files.delete(path.toPath)
  }
  reporting(file.setLength(bytes))

  private lazy val buffer: ByteBuffer =
    ByteBuffer.allocate(Values.Chunk * precision.bytes).order(ByteOrder.LITTLE_ENDIAN)

  override def readInto(from: Int, target: Values, at: Int, count: Int): Unit =
    inChunks(from, count) { (done, next) =>
      file.readFully(buffer.array, 0, next * precision.bytes)
      target.load(at + done, next, buffer)
    }

  override def writeFrom(at: Int, source: Values, from: Int, count: Int): Unit =
    inChunks(at, count) { (done, next) =>
      source.store(from + done, next, buffer)
      file.write(buffer.array, 0, next * precision.bytes)
    }

  override def close(): Unit = synchronized(file.close())

  private def inChunks(first: Int, count: Int)(move: (Int, Int) => Unit): Unit = synchronized {
    java.util.Objects.checkFromIndexSize(first, count, length)
    reporting {
      file.seek(first.toLong * precision.bytes)
      ValueStore.inChunks(count)(move)
    }
  }

  private def reporting[A](access: => A): A =
    try access
    catch {
      case cause: IOException => throw new IOException(
          s"Cannot keep ${bytes >> 20} MiB of a fit's state in '$folder': " +
            s"${cause.getMessage}. Free some disk, or set spark.local.dir to a larger one.",
          cause)
    }
}

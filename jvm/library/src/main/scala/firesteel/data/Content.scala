package firesteel.data

import java.nio.ByteBuffer
import java.util.zip.CRC32C

import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.UnsafeRow

/**
 * The bytes of a row's texts or images, as the key by which a repeated input is recognised. Two are
 * equal only if all their bytes are. The parts are views into a row, which must never change.
 */
private[firesteel] final case class Content(parts: Seq[ByteBuffer]) {

  /** CPUs have an instruction for this checksum, so it costs little even for a large image. */
  override val hashCode: Int = {
    val checksum = new CRC32C
    parts.foreach(part => checksum.update(part.duplicate()))
    checksum.getValue.toInt
  }

  /** The heap that it keeps alive, which is the whole array behind each view. */
  def heapBytes: Long = parts.map(_.capacity.toLong).sum
}

private[firesteel] object Content {

  /** A view of a binary field. `UnsafeRow` stores it like a string, but its `getBinary` copies. */
  def binaryField(row: InternalRow, position: Int): ByteBuffer = row match {
    case _: UnsafeRow => row.getUTF8String(position).getByteBuffer
    case _ => ByteBuffer.wrap(row.getBinary(position))
  }
}

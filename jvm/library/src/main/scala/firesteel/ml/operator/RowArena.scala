package firesteel.ml.operator

import java.util.Arrays

import org.apache.spark.sql.catalyst.expressions.UnsafeRow
import org.apache.spark.sql.types.DataType
import org.apache.spark.unsafe.Platform

import firesteel.data.Blocks

/**
 * Holds one block's rows after another's, in the form in which they will leave, so that each is
 * copied once. A row lies before the one that came earlier, and may grow over it once that is read.
 */
private[operator] final class RowArena(passing: Seq[DataType], added: Seq[DataType]) {
  import RowArena._

  private val own = new Fields(passing)
  private val appended = new Fields(added)
  private val fields: Int = own.count + appended.count
  private val nullBytes: Int = UnsafeRow.calculateBitSetWidthInBytes(fields)
  private val headBytes: Int = nullBytes + 8 * fields

  private var bytes: Array[Byte] = Array.emptyByteArray
  private var free: Int = 0

  /** It lasts until `reuse`. Its added fields are still to be given. */
  def copyOf(row: UnsafeRow): UnsafeRow = {
    val size = headBytes + own.tailBytes(row)
    if (size > free) {
      // Earlier rows keep the array that they lie in.
      bytes = new Array((2L * bytes.length).min(Blocks.MaxHeapBytes).max(size.toLong).toInt)
      free = bytes.length
    }
    free -= size
    val copy = new UnsafeRow(fields)
    copy.pointTo(bytes, Platform.BYTE_ARRAY_OFFSET.toLong + free, size)
    Arrays.fill(bytes, free + own.nullBytes, free + nullBytes, 0.toByte)
    move(row, 0, copy, 0, own.nullBytes)
    place(own, row, copy, 0, headBytes)
    copy
  }

  /** Gives a held row its added fields. It spoils the rows that came before it. */
  def completed(held: UnsafeRow, values: UnsafeRow): UnsafeRow = {
    val array = held.getBaseObject.asInstanceOf[Array[Byte]]
    val start = (held.getBaseOffset - Platform.BYTE_ARRAY_OFFSET).toInt
    val tailStart = held.getSizeInBytes
    val size = tailStart + appended.tailBytes(values)
    if (size <= array.length - start) held.setTotalSize(size)
    else held.pointTo(Arrays.copyOfRange(array, start, start + size), size)
    place(appended, values, held, own.count, tailStart)
    var at = 0
    while (at < appended.count) {
      if (values.isNullAt(at)) held.setNullAt(own.count + at)
      at += 1
    }
    held
  }

  def reuse(): Unit = free = bytes.length

  private def place(part: Fields, from: UnsafeRow, to: UnsafeRow, first: Int, tail: Int): Unit = {
    val words = nullBytes + 8 * first
    move(from, part.nullBytes, to, words, 8 * part.count)
    move(from, part.headBytes, to, tail, part.tailBytes(from))
    var at = 0
    while (at < part.inTail.length) {
      val field = part.inTail(at)
      if (!from.isNullAt(field)) {
        // The word's high half is the value's offset in its row.
        val word = from.getLong(field) + ((tail - part.headBytes).toLong << 32)
        Platform.putLong(to.getBaseObject, to.getBaseOffset + words + 8L * field, word)
      }
      at += 1
    }
  }
}

private object RowArena {

  /** An `UnsafeRow` has null bits, a word for each field, and a tail with the longer values. */
  private final class Fields(types: Seq[DataType]) {
    val count: Int = types.length
    val nullBytes: Int = UnsafeRow.calculateBitSetWidthInBytes(count)
    val headBytes: Int = nullBytes + 8 * count
    val inTail: Array[Int] =
      types.indices.filterNot(at => UnsafeRow.isFixedLength(types(at))).toArray

    def tailBytes(row: UnsafeRow): Int = row.getSizeInBytes - headBytes
  }

  private def move(from: UnsafeRow, start: Int, to: UnsafeRow, at: Int, count: Int): Unit =
    Platform.copyMemory(
      from.getBaseObject,
      from.getBaseOffset + start,
      to.getBaseObject,
      to.getBaseOffset + at,
      count.toLong)
}

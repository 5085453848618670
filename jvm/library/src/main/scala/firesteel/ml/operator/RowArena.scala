package firesteel.ml.operator

import java.util.Arrays

import org.apache.spark.sql.catalyst.expressions.UnsafeRow
import org.apache.spark.sql.types.DataType
import org.apache.spark.unsafe.Platform

import firesteel.data.Blocks

/**
 * Buffers rows for [[RowScoring]] while they wait for the network to score them as one block, or
 * batch. Each row is stored as an `UnsafeRow` that already has slots for the added fields, so it is
 * copied only once.
 *
 * The buffer fills from its end. When a row gets its added values, it grows over the rows that came
 * before it, which have been read by then.
 *
 * @param passing the types of the input's columns
 * @param added the types of the columns that scoring appends
 */
private[operator] final class RowArena(passing: Seq[DataType], added: Seq[DataType]) {
  import RowArena._

  private val existing = new Fields(passing)
  private val appended = new Fields(added)
  private val fields: Int = existing.count + appended.count
  private val nullBytes: Int = UnsafeRow.calculateBitSetWidthInBytes(fields)
  private val headBytes: Int = nullBytes + 8 * fields

  private var bytes: Array[Byte] = Array.emptyByteArray
  private var free: Int = 0

  /** Buffers a row. The copy is valid until `reuse`, and its added fields are not set yet. */
  def copyOf(row: UnsafeRow): UnsafeRow = {
    val size = headBytes + existing.tailBytes(row)
    if (size > free) {
      // Earlier rows keep the array that they lie in.
      bytes = new Array((2L * bytes.length).min(Blocks.MaxHeapBytes).max(size.toLong).toInt)
      free = bytes.length
    }
    free -= size
    val copy = new UnsafeRow(fields)
    copy.pointTo(bytes, Platform.BYTE_ARRAY_OFFSET.toLong + free, size)
    Arrays.fill(bytes, free + existing.nullBytes, free + nullBytes, 0.toByte)
    move(row, 0, copy, 0, existing.nullBytes)
    place(existing, row, copy, 0, headBytes)
    copy
  }

  /** Sets the added fields of a buffered row. This overwrites the rows that were buffered before it. */
  def completed(buffered: UnsafeRow, values: UnsafeRow): UnsafeRow = {
    val array = buffered.getBaseObject.asInstanceOf[Array[Byte]]
    val start = (buffered.getBaseOffset - Platform.BYTE_ARRAY_OFFSET).toInt
    val tailStart = buffered.getSizeInBytes
    val size = tailStart + appended.tailBytes(values)
    if (size <= array.length - start) buffered.setTotalSize(size)
    else buffered.pointTo(Arrays.copyOfRange(array, start, start + size), size)
    place(appended, values, buffered, existing.count, tailStart)
    var at = 0
    while (at < appended.count) {
      if (values.isNullAt(at)) buffered.setNullAt(existing.count + at)
      at += 1
    }
    buffered
  }

  /** Frees the buffer for the next block. */
  def reuse(): Unit = free = bytes.length

  /** Copies the fields of `from` into `to`, from field `first` on, with their tail at byte `tail`. */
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

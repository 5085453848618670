package firesteel.ml.scoring

import java.nio.charset.StandardCharsets.UTF_8

import org.apache.spark.unsafe.Platform

import firesteel.data.InvalidRow

/**
 * What scoring gave for a row, as one binary value: its outputs end to end, that it has none, or
 * why it is invalid. Rows are scored ahead of their readers, so a fault waits here, and fails only
 * a query that reads that row's outputs.
 */
private[firesteel] object ScoreBytes {
  private val Scored: Byte = 0
  private val Invalid: Byte = 1
  private val Absent: Byte = 2
  private val Start: Long = Platform.BYTE_ARRAY_OFFSET + 1L

  /** Room for this many outputs. */
  def empty(width: Int): Array[Byte] = new Array(1 + 8 * width)

  def put(bytes: Array[Byte], at: Int, values: Array[Double], from: Int, count: Int): Unit =
    Platform.copyMemory(values, offsetOf(from), bytes, Start + 8L * at, 8L * count)

  def absent: Array[Byte] = Array(Absent)
  def isAbsent(bytes: Array[Byte]): Boolean = bytes(0) == Absent

  def invalid(cause: String): Array[Byte] = Invalid +: cause.getBytes(UTF_8)

  def outputs(bytes: Array[Byte], at: Int, count: Int): Array[Double] = {
    if (bytes(0) != Scored) throw new InvalidRow(new String(bytes, 1, bytes.length - 1, UTF_8))
    val values = new Array[Double](count)
    Platform.copyMemory(bytes, Start + 8L * at, values, offsetOf(0), 8L * count)
    values
  }

  private def offsetOf(index: Int): Long = Platform.DOUBLE_ARRAY_OFFSET + 8L * index
}

package firesteel.ml.scoring

import java.nio.charset.StandardCharsets.UTF_8

import org.apache.spark.unsafe.Platform

import firesteel.data.InvalidRow
import firesteel.nn.DenseTensor

/**
 * Encodes a row's outputs as one binary value, from which each output column reads its part. An
 * output is a vector, or a sequence with a vector for each step, such as a token.
 *
 * The first byte is a status. In a scored row, 8-byte words follow it. Each output has a fixed
 * place among the first words: a vector has its doubles there, and a sequence has one word with the
 * position and the number of its doubles, which come after all the fixed places.
 *
 * @param widths the size of each output or, for a sequence, of one of its steps
 * @param sequences the positions of the outputs that are sequences
 */
private[firesteel] final class ScoreBytes(widths: Array[Int], sequences: Seq[Int])
    extends Serializable {
  import ScoreBytes._

  private val isSequence: Array[Boolean] = Array.tabulate(widths.length)(sequences.contains(_))
  private val places: Array[Int] = widths.indices
    .scanLeft(0)((place, output) => place + (if (isSequence(output)) 1 else widths(output)))
    .toArray

  /**
   * Encodes one row of a block, or returns null if one of its values is not finite.
   *
   * @param stepStarts for each output that is a sequence, the first step of every row
   */
  def encode(outputs: Array[DenseTensor], stepStarts: Array[Array[Int]], row: Int): Array[Byte] = {
    def firstValue(output: Int, row: Int): Int =
      widths(output) * (if (isSequence(output)) stepStarts(output)(row) else row)
    def count(output: Int): Int = firstValue(output, row + 1) - firstValue(output, row)

    var end = places(widths.length)
    val words = if (sequences.isEmpty) end else end + sequences.map(count).sum
    val bytes = new Array[Byte](1 + 8 * words)
    var isFinite = true
    var output = 0
    while (output < outputs.length && isFinite) {
      val values = outputs(output).values
      val first = firstValue(output, row)
      val length = count(output)
      var place = places(output)
      if (isSequence(output)) {
        Platform.putInt(bytes, wordOffset(place), end)
        Platform.putInt(bytes, wordOffset(place) + 4, length)
        place = end
        end += length
      }
      isFinite = InvalidRow.hasFiniteOutputs(values, first, length)
      Platform.copyMemory(values, doubleOffset(first), bytes, wordOffset(place), 8L * length)
      output += 1
    }
    if (isFinite) bytes else null
  }

  /** One output's values, with a sequence's steps end to end. It throws for an invalid row. */
  def decode(bytes: Array[Byte], output: Int): Array[Double] = {
    if (bytes(0) != Scored) throw new InvalidRow(causeOf(bytes))
    val fixed = wordOffset(places(output))
    val from = if (isSequence(output)) wordOffset(Platform.getInt(bytes, fixed)) else fixed
    val length = if (isSequence(output)) Platform.getInt(bytes, fixed + 4) else widths(output)
    val values = new Array[Double](length)
    Platform.copyMemory(bytes, from, values, doubleOffset(0), 8L * length)
    values
  }

  /** A stand-in for an output: zeros, or a sequence without steps. */
  def zeros(output: Int): Array[Double] = new Array(if (isSequence(output)) 0 else widths(output))
}

private[firesteel] object ScoreBytes {
  private val Scored: Byte = 0
  private val Invalid: Byte = 1
  private val Absent: Byte = 2

  /** The most values that a row may have in its sequences. They take 1 GiB. */
  val MaxSequenceValues: Int = 1 << 27

  def isScored(bytes: Array[Byte]): Boolean = bytes(0) == Scored

  /** A row with nothing to score, such as a null text. Its output columns are null. */
  def absent: Array[Byte] = Array(Absent)
  def isAbsent(bytes: Array[Byte]): Boolean = bytes(0) == Absent

  /**
   * A row that could not be scored. Rows are scored before anything reads them, so the error is
   * stored, and fails only a query that reads this row's outputs.
   */
  def invalid(cause: String): Array[Byte] = Invalid +: cause.getBytes(UTF_8)
  def isInvalid(bytes: Array[Byte]): Boolean = bytes(0) == Invalid
  def causeOf(invalid: Array[Byte]): String = new String(invalid, 1, invalid.length - 1, UTF_8)

  private def wordOffset(word: Int): Long = Platform.BYTE_ARRAY_OFFSET + 1L + 8L * word
  private def doubleOffset(index: Int): Long = Platform.DOUBLE_ARRAY_OFFSET + 8L * index
}

package firesteel.data

import org.apache.spark.ml.linalg.Vector

import firesteel.nn.OutputSteps
import firesteel.nn.plan.{FlatGraph, Input}
import firesteel.nn.tensors.Steps

/**
 * Checks a row of ids before an embedding looks them up.
 *
 * @param count the number of rows in the smallest embedding table that reads them
 * @param length the number of ids in a row, or None if a row may have any number
 * @param longest the most steps that a sequence may have
 * @param needsSteps whether an empty row is refused. It is if the ids are a sequence that the
 *   network pools into one vector, and not if they are a bag or each step has its own output
 */
private[firesteel] final case class IdCheck(
    count: Int,
    length: Option[Int],
    longest: Int = Int.MaxValue,
    needsSteps: Boolean = false) {

  /**
   * Returns the ids as a dense vector. `fromFloats` says that the column held 32-bit floats, in
   * which large ids are not exact.
   */
  def apply(row: Vector, fromFloats: Boolean = false): Vector = {
    InvalidRow.unless(
      row != null,
      "An id is null. Give such rows an id of their own, or drop them.")
    InvalidRow.unless(
      length.forall(_ == row.size),
      s"A row has ${row.size} ids, but the network takes ${length.get}. " +
        "Give every row as many, or use EmbeddingBag.")
    InvalidRow.unless(
      row.size <= longest,
      s"The row ${SequenceColumn.listed(row.toArray.iterator.map(_.toLong))} has ${row.size} " +
        s"ids, but the network's sequences have up to $longest steps. Shorten the row, or set " +
        "handleInvalid to skip.")
    InvalidRow.unless(
      !needsSteps || row.size > 0,
      "The sequence [] has no steps. Drop the row, or set handleInvalid to skip.")
    val dense = row.toDense
    val ids = dense.values
    var at = 0
    while (at < ids.length) {
      val id = ids(at)
      if (!(id >= 0 && id < count && id == math.rint(id))) refuse(id)
      if (fromFloats && id >= IdCheck.LastExactFloat) refuseRounded(id)
      at += 1
    }
    dense
  }

  private def refuse(id: Double): Nothing = {
    val shown = if (id.isWhole && id.abs < 1e18) id.toLong.toString else id.toString
    throw new InvalidRow(
      s"The id $shown is out of range: the table has $count rows, so ids are whole numbers from 0 " +
        s"to ${count - 1}. Raise the embedding's count, or set handleInvalid to skip.")
  }

  private def refuseRounded(id: Double): Nothing = throw new InvalidRow(
    s"The id ${id.toLong} is a float, which may have been rounded from its neighbour. " +
      "Keep ids of that size as integers.")
}

private[firesteel] object IdCheck {
  def of(graph: FlatGraph, input: Input): IdCheck = {
    val length = if (input.valueType.sequence) None else Some(input.shape.size)
    IdCheck(
      graph.idCount(input),
      length,
      graph.longest(input),
      graph.nodes.exists(_.stepMapping.output == Steps.Of(input.name)) &&
        !OutputSteps.isSequence(graph))
  }

  /** Floats hold every integer only up to 2²⁴, which may itself be a rounded 2²⁴ + 1. */
  private val LastExactFloat: Int = 1 << 24
}

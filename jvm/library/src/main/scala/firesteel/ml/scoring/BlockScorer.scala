package firesteel.ml.scoring

import org.apache.spark.ml.linalg.Vector
import org.apache.spark.sql.catalyst.InternalRow

import firesteel.data.{Blocks, DenseBlocks, InvalidRow}
import firesteel.nn.tensors.Heap
import firesteel.nn.{DenseTensor, OutputSteps, Precision, Tensor}

/**
 * Scores Spark's rows with one network, in blocks, which are the batches that it takes in one call.
 * Each row gives its [[ScoreBytes]], which for an invalid row hold the cause.
 *
 * @param positions where the network's input columns are in the rows
 * @param forward runs the network on a block for each input
 */
private[firesteel] final class BlockScorer(
    job: ScoringJob,
    positions: Array[Int],
    forward: IndexedSeq[Tensor] => Seq[DenseTensor]) {
  import BlockScorer.ValidRow

  private val plan = job.spec.plan
  private val outputSteps = new OutputSteps(plan)
  private val hasSequences = outputSteps.sequences.nonEmpty

  /** The fast path, which copies floats straight from the rows. Not every column type has one. */
  private val denseBlocks: Seq[DenseBlocks] =
    if (job.spec.precision == Precision.Double || hasSequences) Nil
    else job.inputs.denseBlocks(positions)

  /**
   * Scores up to `rows` rows, from the first on, and returns a result for each. It scores all of
   * them, unless an output is a sequence: then the results can be far larger than the rows, so it
   * stops after one block, and the caller asks again for the rest. It always scores at least one
   * row.
   *
   * @param rows at most `Blocks.rowLimit`
   * @param row gives a row by its index, and may reuse one object
   */
  def score(rows: Int, row: Int => InternalRow): Array[Array[Byte]] = {
    val results = new Array[Array[Byte]](rows)
    val blocks = denseBlocks.iterator.map(_(rows, row)).takeWhile(_.nonEmpty).flatten.toVector
    if (blocks.length == plan.inputs.length) {
      run(blocks, 0 until rows, results)
      results
    } else scoreAsVectors(row, results)
  }

  /** The general path, which reads and checks each row as vectors. */
  private def scoreAsVectors(
      row: Int => InternalRow,
      results: Array[Array[Byte]]): Array[Array[Byte]] = {
    var rowsRead = 0
    val validRows = results.indices.iterator.flatMap { index =>
      rowsRead = index + 1
      InvalidRow.handled(skip = true)(read(index, row(index))) match {
        case Right(None) =>
          results(index) = ScoreBytes.absent
          None
        case Right(valid) => valid
        case Left(cause) =>
          results(index) = ScoreBytes.invalid(cause)
          None
      }
    }
    val groups = Blocks.group(validRows, plan, training = false)(_.heapBytes, _.inputs)
    for (group <- if (hasSequences) groups.take(1) else groups) {
      // The outputs are on the heap three times: as doubles, encoded, and in their columns.
      if (hasSequences) Heap.require(3 * group.map(_.heapBytes).sum, "Scoring a row's steps")
      val blocks = Blocks.stackInputs(group.map(_.inputs), plan.inputs, job.spec.precision)
      run(blocks, group.map(_.index), results)
    }
    if (rowsRead == results.length) results else results.take(rowsRead)
  }

  /**
   * Reads and checks a row's inputs. It gives `None` if there is nothing to score, as for a null
   * text.
   */
  private def read(index: Int, row: InternalRow): Option[ValidRow] =
    Option(job.inputs(row, positions)).map { inputs =>
      val sequenceValues = if (hasSequences) outputSteps.valuesInRow(inputs(_).size) else 0L
      InvalidRow.unless(
        sequenceValues <= ScoreBytes.MaxSequenceValues,
        s"A row would get $sequenceValues values for its steps, but the limit is " +
          s"${ScoreBytes.MaxSequenceValues}. Split the row, or set handleInvalid to skip.")
      new ValidRow(index, inputs, Blocks.heapBytes(inputs) + 8 * sequenceValues)
    }

  /** Runs the network, and stores the result of the blocks' row `r` at `indices(r)`. */
  private def run(
      blocks: IndexedSeq[Tensor],
      indices: IndexedSeq[Int],
      results: Array[Array[Byte]]): Unit = {
    val outputs = forward(blocks).toArray
    val stepStarts = new Array[Array[Int]](outputs.length)
    for (output <- outputSteps.sequences) stepStarts(output) = outputSteps.starts(output, blocks)
    for (row <- indices.indices) {
      val bytes = job.scoreBytes.encode(outputs, stepStarts, row)
      results(indices(row)) = if (bytes != null) bytes else ScoreBytes.invalid(InvalidRow.Overflow)
    }
  }
}

private object BlockScorer {

  /**
   * A row that is ready to score.
   *
   * @param heapBytes of its inputs, and of the sequences that it will get as outputs
   */
  private final class ValidRow(val index: Int, val inputs: Array[Vector], val heapBytes: Long)
}

package firesteel.ml.scoring

import org.apache.spark.ml.linalg.Vector
import org.apache.spark.sql.catalyst.InternalRow
import org.slf4j.LoggerFactory

import firesteel.data.{Blocks, DenseBlocks, InvalidRow, Skipped}
import firesteel.nn.{DenseTensor, Precision, Tensor}

/** Turns blocks of Spark's rows into their [[ScoreBytes]], and a skipped row into null. */
private[firesteel] final class BlockScorer(
    job: ScoringJob,
    positions: Array[Int],
    forward: IndexedSeq[Tensor] => Seq[DenseTensor],
    release: () => Unit) {
  import BlockScorer._

  private val plan = job.spec.plan
  private val dense: Seq[DenseBlocks] =
    if (job.spec.precision == Precision.Double) Nil else job.inputs.denseBlocks(positions)
  private var left = Skipped()

  /** `row` may reuse one object. There are at most `Blocks.rowLimit` of them. */
  def score(rows: Int, row: Int => InternalRow): Array[Array[Byte]] = {
    val results = new Array[Array[Byte]](rows)
    val blocks = dense.iterator.map(_(rows, row)).takeWhile(_.nonEmpty).flatten.toVector
    if (blocks.length == plan.inputs.length) run(blocks, 0 until rows, results)
    else scoreAsVectors(row, results)
    results
  }

  def close(): Unit = {
    release()
    if (left.rows > 0) {
      LoggerFactory.getLogger("firesteel.ml").warn(
        s"transform skipped ${left.rows} invalid rows of a partition, " +
          s"the first for this cause: ${left.firstCause}")
    }
  }

  private def scoreAsVectors(row: Int => InternalRow, results: Array[Array[Byte]]): Unit = {
    val valid = results.indices.iterator.flatMap { index =>
      InvalidRow.handled(skip =
        true)(job.inputs(row(index), positions)) match {
        case Right(null) =>
          results(index) = ScoreBytes.absent
          None
        case Right(values) => Some(new Read(index, values))
        case Left(cause) =>
          results(index) = invalid(cause)
          None
      }
    }
    val groups =
      Blocks.group(valid, plan, training = false)(own => Blocks.heapBytes(own.values), _.values)
    for (group <- groups) {
      val blocks = Blocks.stackInputs(group.map(_.values), plan.inputs, job.spec.precision)
      run(blocks, group.map(_.index), results)
    }
  }

  private def run(
      blocks: IndexedSeq[Tensor],
      indices: IndexedSeq[Int],
      results: Array[Array[Byte]]): Unit = {
    val outputs = forward(blocks).toArray
    for (row <- indices.indices) {
      results(indices(row)) =
        if (outputs.forall(isFinite(_, row))) packed(outputs, row) else invalid(InvalidRow.Overflow)
    }
  }

  private def packed(outputs: Array[DenseTensor], row: Int): Array[Byte] = {
    val bytes = ScoreBytes.empty(job.starts.last)
    for (layer <- outputs.indices) {
      val width = outputs(layer).shape.size
      ScoreBytes.put(bytes, job.starts(layer), outputs(layer).values, row * width, width)
    }
    bytes
  }

  private def invalid(cause: String): Array[Byte] = job.skipped match {
    case None => ScoreBytes.invalid(cause)
    case Some(count) =>
      left = left.add(Skipped(1, cause))
      count.add(1L)
      null
  }
}

private object BlockScorer {
  private final class Read(val index: Int, val values: Array[Vector])

  private def isFinite(output: DenseTensor, row: Int): Boolean = {
    val width = output.shape.size
    InvalidRow.hasFiniteOutputs(output.values, row * width, width)
  }
}

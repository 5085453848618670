package firesteel.train.rounds

import java.nio.{ByteBuffer, ByteOrder}

import firesteel.data.LabelledBlock
import firesteel.nn._
import firesteel.nn.plan.Input
import firesteel.nn.tensors.{HeapBlock, RowBlock, Values}

/**
 * Some of the training rows of one worker of [[LocalSgd]], as [[BatchAssignment]] deals them. Each
 * row is a separate record of bytes, so that any subset can be gathered into a batch.
 *
 * A record holds the row's weight, and then a part for each input and for the label, if there is
 * one. A part starts with a count. For ids, that many ids follow, and for a sequence, that many
 * values. For other numbers, the column indices follow if the row is sparse, and then the values.
 */
private[firesteel] final class Shard(records: Array[Array[Byte]]) extends Serializable {
  def rows: Int = records.length

  /** Gathers the rows at the indices `picks`, of which there must be at least one. */
  def batch(
      picks: Array[Int],
      inputs: IndexedSeq[Input],
      targetShape: Shape,
      precision: Precision): LabelledBlock = {
    val buffers = picks.map(pick => Shard.view(records(pick)))
    val weights = buffers.map(_.getDouble)
    val blocks = inputs.map { input =>
      if (input.isIds) Shard.readIds(buffers, input.shape)
      else if (input.valueType.sequence) Shard.readSequences(buffers, input.shape, precision)
      else Shard.readNumbers(buffers, input.shape, precision)
    }
    val hasTargets = buffers.head.hasRemaining
    val targets = if (hasTargets) Some(Shard.readNumbers(buffers, targetShape, precision)) else None
    new LabelledBlock(blocks, targets, weights)
  }
}

private[firesteel] object Shard {

  /** Encodes one row of a block. */
  def record(block: LabelledBlock, row: Int): Array[Byte] = {
    val parts = block.parts
    // The row's weight is a double, and each part's count is an int.
    val length = 8 + parts.map(part => 4 + count(part, row) * entryBytes(part, row)).sum
    val buffer = view(new Array(length)).putDouble(block.weights(row))
    for (part <- parts) {
      buffer.putInt(count(part, row))
      part match {
        case numbers: RowBlock => writeNumbers(numbers, row, buffer)
        case steps: SequenceTensor => writeValues(steps.values, part, row, buffer)
        case _ => writeInts(part.asInstanceOf[IdTensor].ids, part, row, buffer)
      }
    }
    buffer.array
  }

  /** The number of values or ids that this row stores. */
  private def count(part: HeapBlock, row: Int): Int = part.start(row + 1) - part.start(row)

  /** Whether this row is sparse, so that its record needs column indices. */
  private def listsColumns(part: RowBlock, row: Int): Boolean = count(part, row) < part.shape.size

  /** The bytes of one stored id, or of one stored value with any column index. */
  private def entryBytes(part: HeapBlock, row: Int): Int = part match {
    case numbers: RowBlock =>
      numbers.values.precision.bytes + (if (listsColumns(numbers, row)) 4 else 0)
    case steps: SequenceTensor => steps.values.precision.bytes
    case _ => 4
  }

  private def writeInts(all: Array[Int], part: HeapBlock, row: Int, buffer: ByteBuffer): Unit =
    for (at <- part.start(row) until part.start(row + 1)) buffer.putInt(all(at))

  private def writeNumbers(part: RowBlock, row: Int, buffer: ByteBuffer): Unit = {
    if (listsColumns(part, row)) writeInts(part.sparse.get.columns, part, row, buffer)
    writeValues(part.values, part, row, buffer)
  }

  private def writeValues(all: Values, part: HeapBlock, row: Int, buffer: ByteBuffer): Unit = {
    all.store(part.start(row), count(part, row), buffer)
    buffer.position(buffer.position() + count(part, row) * all.precision.bytes)
  }

  private def view(bytes: Array[Byte]): ByteBuffer =
    ByteBuffer.wrap(bytes).order(ByteOrder.LITTLE_ENDIAN)

  // Each of the next three methods decodes the next part of every record in a batch.

  private def readSequences(
      buffers: Array[ByteBuffer],
      step: Shape,
      precision: Precision): SequenceTensor = {
    val block = SequenceTensor.allocate(buffers.map(_.getInt), step, precision)
    for ((buffer, row) <- buffers.zipWithIndex) {
      block.values.load(block.start(row), count(block, row), buffer)
      buffer.position(buffer.position() + count(block, row) * precision.bytes)
    }
    block
  }

  private def readIds(buffers: Array[ByteBuffer], shape: Shape): IdTensor = {
    val block = IdTensor.allocate(buffers.map(_.getInt), shape)
    for (row <- buffers.indices; at <- block.start(row) until block.start(row + 1)) {
      block.ids(at) = buffers(row).getInt
    }
    block
  }

  private def readNumbers(
      buffers: Array[ByteBuffer],
      shape: Shape,
      precision: Precision): RowBlock = {
    val counts = buffers.map(_.getInt)
    val block = RowBlock.allocate(counts, shape, precision)
    for (row <- buffers.indices) readRow(buffers(row), counts(row), block, block.start(row))
    block
  }

  /** Copies a row's `count` stored values into `block`. Either of the two may be sparse. */
  private def readRow(buffer: ByteBuffer, count: Int, block: RowBlock, start: Int): Unit = {
    val isDense = count == block.shape.size
    val columns = buffer.position()
    def column(at: Int): Int = if (isDense) at else buffer.getInt(columns + 4 * at)
    if (!isDense) buffer.position(columns + 4 * count)
    block.values.load(start, count, buffer)
    buffer.position(buffer.position() + count * block.values.precision.bytes)
    block.sparse match {
      case Some(index) => for (at <- 0 until count) index.columns(start + at) = column(at)
      case None if isDense =>
      case None =>
        // A sparse record is expanded in place. Its columns ascend, so going backwards each value
        // moves to a position that has already been read.
        for (at <- count - 1 to 0 by -1 if column(at) != at) {
          block.values(start + column(at)) = block.values(start + at)
          block.values(start + at) = 0.0
        }
    }
  }
}

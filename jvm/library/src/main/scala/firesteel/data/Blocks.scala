package firesteel.data

import scala.collection.mutable

import org.apache.spark.ml.linalg.{DenseVector, SparseVector, Vector}

import firesteel.Cancellation
import firesteel.nn._
import firesteel.nn.plan.{Input, Instruction, Plan, Program}
import firesteel.nn.tensors.{HeapBlock, RowBlock, Steps}

/**
 * Groups a stream of rows into blocks. A block is the batch of rows that one native call processes,
 * so its size decides how well the kernels use the CPU's caches.
 */
private[firesteel] object Blocks {

  /**
   * A block usually has one to eight times this many rows, which is a multiple of every GEMM tile's
   * height.
   */
  private val RowUnit: Long = 120

  /**
   * The rows of a block for scoring, if the weights are few and a `RowUnit` of activations would
   * not fit in the cache.
   */
  private val ShortBlockRows: Long = 48

  /** About how many activations and gradients fit in one core's cache. */
  private val CachedElements: Long = 1L << 18

  /**
   * Weights that do not fit in the cache are read again for each block. To spread that cost, a
   * block gets one `RowUnit` for every so many weights.
   */
  private val WeightsPerUnit: Long = 1L << 20

  /** The most activations and gradients that one block may have in native memory. */
  private val MaxNativeElements: Long = 1L << 25

  /** A sparse input counts as at most this many values when a block's size is chosen. */
  private val WideRow: Int = 4096

  /**
   * A block of sequences ends at this many steps (tokens, or points in time) in all, or at
   * `SequenceRows` rows. That is enough to spread the cost of reading the weights.
   */
  private val BlockSteps: Int = 768

  /**
   * The limit for a recurrent network. Its matrix products cover only one step of each row, so it
   * needs more rows.
   */
  private val RecurrentBlockSteps: Int = 8192
  private val SequenceRows: Long = 128

  /** The most heap that rows may take while they wait for their block to fill. */
  val MaxHeapBytes: Long = 16L << 20

  /**
   * Groups rows in order. Each group is read only when it is asked for, and a cancelled task gets
   * no more.
   *
   * @param inputs gives a row's input vectors, from which the steps of its sequence are counted
   * @param blocks gives the number of blocks that the next group may fill
   */
  def group[R](rows: Iterator[R], plan: Plan, training: Boolean, maxBytes: Long = MaxHeapBytes)(
      heapBytes: R => Long,
      inputs: R => Array[Vector] = (_: R) => Array.empty[Vector],
      blocks: () => Int = () => 1): Iterator[IndexedSeq[R]] = {
    val sequenceInput =
      plan.inputs.indexWhere(input => plan.sequences.contains(Steps.Of(input.name)))
    val blockRows = rowLimit(plan, training)
    val maxSteps = if (plan.nodes.exists(_.signature.recurs)) RecurrentBlockSteps else BlockSteps
    def nextGroup(): IndexedSeq[R] = {
      val limit = blockRows * blocks()
      val group = mutable.ArrayBuffer.empty[R]
      var bytes = 0L
      var steps = 0L
      while (group.length < limit && bytes < maxBytes && steps < maxSteps && rows.hasNext) {
        group += rows.next()
        if (sequenceInput >= 0) steps += inputs(
          group.last).lift(sequenceInput).fold(0)(_.size / plan.inputs(sequenceInput).shape.size)
        bytes += heapBytes(group.last)
      }
      Cancellation.check()
      group.toVector
    }
    Iterator.continually(nextGroup()).takeWhile(_.nonEmpty)
  }

  def heapBytes(vector: Vector): Long = vector match {
    case dense: DenseVector => 8L * dense.size
    case sparse: SparseVector => 12L * sparse.indices.length
  }

  def heapBytes(vectors: Array[Vector]): Long = {
    var bytes = 0L
    for (at <- vectors.indices) bytes += heapBytes(vectors(at))
    bytes
  }

  /** Stacks checked rows, which have a vector for each input, into a block for each input. */
  def stackInputs(
      rows: IndexedSeq[Array[Vector]],
      inputs: IndexedSeq[Input],
      precision: Precision): IndexedSeq[HeapBlock] =
    inputs.indices.map { position =>
      val vectors = rows.map(_(position))
      val input = inputs(position)
      if (input.isIds) stackIds(vectors, input.shape)
      else if (input.valueType.sequence) stackSteps(vectors, input.shape, precision)
      else stack(vectors, input.shape, precision)
    }

  /** Stacks rows whose size has been checked. The block is sparse or dense, whichever is smaller. */
  def stack(vectors: IndexedSeq[Vector], shape: Shape, precision: Precision): RowBlock = {
    val block = RowBlock.allocate(vectors.map(_.numActives).toArray, shape, precision)
    for (row <- vectors.indices) {
      block.sparse match {
        case None => block.values.put(block.start(row), vectors(row).toArray)
        case Some(index) =>
          block.values.put(block.start(row), storedValues(vectors(row)))
          val columns = vectors(row) match {
            case sparse: SparseVector => sparse.indices
            case _ => Array.range(0, shape.size)
          }
          System.arraycopy(columns, 0, index.columns, block.start(row), columns.length)
      }
    }
    block
  }

  /**
   * The values that a vector stores, which for a sparse one leaves out the zeros. They are not
   * copied.
   */
  def storedValues(vector: Vector): Array[Double] = vector match {
    case dense: DenseVector => dense.values
    case sparse: SparseVector => sparse.values
  }

  private def stackSteps(
      vectors: IndexedSeq[Vector],
      step: Shape,
      precision: Precision): SequenceTensor = {
    val block = SequenceTensor.allocate(vectors.map(_.size).toArray, step, precision)
    for (row <- vectors.indices) block.values.put(block.start(row), vectors(row).toArray)
    block
  }

  private def stackIds(vectors: IndexedSeq[Vector], shape: Shape): IdTensor = {
    val block = IdTensor.allocate(vectors.map(_.size).toArray, shape)
    for (row <- vectors.indices) {
      val ids = vectors(row).toArray
      val start = block.start(row)
      for (at <- ids.indices) block.ids(start + at) = ids(at).toInt
    }
    block
  }

  /** The most rows that a block of this network may have. */
  def rowLimit(plan: Plan, training: Boolean): Int = {
    val program = if (training) plan.training else plan.inference
    val rowElements = program.buffers.rowElements - elementsSavedBySparsity(plan, program)
    val units = (CachedElements / rowElements / RowUnit).max(plan.weightCount / WeightsPerUnit)
    val wanted = plan.sequences.headOption match {
      case Some(Steps.Fixed(count)) => (BlockSteps + count - 1L) / count
      case Some(_) => SequenceRows
      // Not even one row fits in the cache, so the block only has to spread the cost of reading the
      // weights. A convolution reuses its own for every pixel, so only the others count.
      case None if !training && rowElements > CachedElements =>
        val ofDenseLayers = plan.nodes.filter(_.shape.pixels == 1).flatMap(_.weights)
        (2L * ofDenseLayers.map(
          _.shape.size.toLong).sum / rowElements).max(8L).min(RowUnit * units.max(1L))
      case None if !training && units == 0 => ShortBlockRows
      case None => RowUnit * units.max(1L).min(8L)
    }
    wanted.min(MaxNativeElements / rowElements).max(1L).toInt
  }

  /** Roughly how many activations a full block has in native memory while it is scored. */
  def scoringElements(plan: Plan): Long =
    plan.inference.buffers.extents.map {
      case (Steps.One, perRow) => perRow * rowLimit(plan, training = false)
      case (_, perStep) => perStep * BlockSteps
    }.sum

  /**
   * The values per row that take no native memory, because a wide input stays sparse. If such rows
   * turn out to be dense, `MaxHeapBytes` limits the block instead.
   */
  private def elementsSavedBySparsity(plan: Plan, program: Program): Long = {
    def staysSparse(entry: Instruction): Boolean = {
      val wire = plan.inputs(entry.inputs.head.index).wire
      val readers = plan.nodes.filter(_.sources.contains(wire))
      readers.forall(node => node.engine == Engine.Native && node.signature.kernel.nonEmpty)
    }
    val entries = program.sparseEntries.filter(staysSparse)
    entries.map(entry => (entry.output.rowSize - WideRow).max(0).toLong).sum
  }
}

package firesteel.train.rounds

import org.apache.spark.sql.catalyst.expressions.XXH64

/**
 * Consecutive optimizer steps of an epoch that all read one band of a [[BatchAssignment]]. A turn
 * is the number of such a step within its band, counted from 0.
 */
private[firesteel] final case class BandSteps(band: Int, turns: Range)

/** Packs a row's shard and its index within the shard into one `Long`, which Spark shuffles cheaply. */
private[firesteel] object ShardPlace {
  def apply(shard: Int, index: Long): Long = shard.toLong << 32 | index
  def shard(place: Long): Int = (place >> 32).toInt
  def index(place: Long): Int = place.toInt
}

/**
 * Assigns rows to the workers of [[LocalSgd]] and to mini-batches. It needs only one shuffle for
 * the whole fit, and every result follows from the seed and the sizes. A step is one mini-batch on
 * each worker, and a round is the steps between two averagings of their weights.
 *
 * The rows are laid at random into a grid that has a line for each step of an epoch, column by
 * column. Each worker owns some columns, and the lines are cut into bands. A worker's part of a
 * band is a shard:
 * {{{
 *               worker 0    worker 1
 *   band 0    | shard 0   | shard 2   |     bandSteps lines
 *   band 1    | shard 1   | shard 3   |     the lines that are left
 * }}}
 * A worker's batch takes one row from each of its columns. Every epoch takes the bands in a new
 * order, and shuffles each column within each band. So a round reads few shards, and a worker's
 * batches differ in size by one row at most. If there is only one band, the workers together see
 * the batches that a single worker would see with their combined batch size.
 *
 * @param batchSize the most rows in one worker's batch
 */
private[firesteel] final case class BatchAssignment(
    rows: Long,
    workers: Int,
    batchSize: Int,
    bandSteps: Int,
    seed: Long) {
  import BatchAssignment.ceiling

  /** The optimizer steps in an epoch, which are the lines of the grid. */
  val steps: Int = BatchAssignment.steps(rows, workers, batchSize)
  val bands: Int = ceiling(steps.toLong, bandSteps.toLong).toInt
  private val columns: Long = ceiling(rows, steps.toLong)

  def shards: Int = Math.multiplyExact(workers, bands)
  def shard(worker: Int, band: Int): Int = worker * bands + band

  /**
   * The [[ShardPlace]] of the row with this index in the input. A shard stores its columns one
   * after another.
   */
  def place(row: Long): Long = {
    val cell = Permutation(row, rows, seed)
    val column = cell / steps
    val line = (cell % steps).toInt
    val worker = ownerOf(column)
    val band = line / bandSteps
    val columnStart = (column - firstColumn(worker)) * linesOf(band)
    ShardPlace(shard(worker, band), columnStart + line % bandSteps)
  }

  /** The epoch's steps from `from` up to `until`, grouped by band. */
  def stepsByBand(epoch: Int, from: Int, until: Int): Seq[BandSteps] = {
    val epochSeed = Permutation.seed(seed, epoch.toLong)
    val order = (0 until bands).map(at => Permutation(at.toLong, bands.toLong, epochSeed).toInt)
    // The step of the epoch at which each band starts, in this epoch's order.
    val firstSteps = order.scanLeft(0)(_ + linesOf(_))
    val all = order.zip(firstSteps).map { case (band, first) =>
      BandSteps(band, Range((from - first).max(0), (until - first).min(linesOf(band))))
    }
    all.filter(_.turns.nonEmpty)
  }

  /**
   * The rows of one batch, as indices into a shard of `shardRows` rows. `turn` numbers the
   * optimizer step within the band. A batch has one cell from each of the worker's columns.
   */
  def batch(worker: Int, epoch: Int, band: Int, turn: Int, shardRows: Int): Array[Int] = {
    val first = firstColumn(worker)
    val lines = linesOf(band)
    val bandSeed = Permutation.seed(seed, epoch.toLong, band.toLong)
    val picks = new Array[Int]((firstColumn(worker + 1) - first).toInt)
    for (column <- picks.indices) {
      val line = Permutation(turn.toLong, lines.toLong, XXH64.hashLong(first + column, bandSeed))
      picks(column) = column * lines + line.toInt
    }
    // Only the last column of the grid can have empty cells.
    if (picks.nonEmpty && picks.last >= shardRows) picks.init else picks
  }

  private def firstColumn(worker: Int): Long = worker * columns / workers

  /** The worker that owns a column. This is the inverse of `firstColumn`. */
  private def ownerOf(column: Long): Int = (((column + 1) * workers - 1) / columns).toInt

  /** The optimizer steps in a band. The last band may have fewer than `bandSteps`. */
  private def linesOf(band: Int): Int = bandSteps.min(steps - band * bandSteps)
}

private[firesteel] object BatchAssignment {

  /**
   * The target size of a shard. A task holds a whole shard in memory while it builds it or reads it
   * from disk.
   */
  private val ShardBytes: Long = 32L << 20

  /** Divides, and rounds up. */
  def ceiling(dividend: Long, divisor: Long): Long = (dividend + divisor - 1) / divisor

  /** The optimizer steps in an epoch. */
  def steps(rows: Long, workers: Int, batchSize: Int): Int = {
    val count = ceiling(rows, workers.toLong * batchSize)
    require(count.isValidInt, s"An epoch would have $count steps. Raise batchSize or numWorkers.")
    count.toInt
  }

  /**
   * The optimizer steps in a band, chosen so that a shard has about `ShardBytes`. There are at
   * least two, or every epoch would have the same batches.
   */
  def bandSteps(rows: Long, bytes: Long, batchSize: Int): Int =
    (ShardBytes / (ceiling(bytes, rows) * batchSize)).max(2L).toInt
}

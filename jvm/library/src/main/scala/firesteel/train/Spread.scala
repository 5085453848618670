package firesteel.train

import org.apache.spark.rdd.RDD

import firesteel.data.LabelledBlock
import firesteel.nn.tensors.{HeapBlock, RowBlock}

/**
 * How one value of an input, or of the label, is distributed over the weighted rows.
 *
 * @param filled the share of the rows in which it is not 0
 */
private[train] final case class Statistics(
    mean: Double,
    deviation: Double,
    filled: Double,
    least: Double,
    most: Double) {

  /** The root mean square. */
  def magnitude: Double = math.hypot(mean, deviation)

  /** Below this, a deviation may be only rounding. */
  def resolution: Double = mean.abs / (1 << 20)
  def varies: Boolean = deviation > resolution

  def isMostlyZero: Boolean = filled < 0.5

  /** Whether outliers make the deviation this many times that of the `rest`. */
  def isWidened(rest: Statistics, times: Double): Boolean =
    rest.varies && deviation > times * rest.deviation
}

/** The statistics of each value of a row or a step. */
private[train] final class Spread(val values: IndexedSeq[Statistics]) {
  def width: Int = values.length

  /** The largest magnitude, and the largest deviation. */
  val largest: Double = values.map(_.magnitude).reduce(_ max _)
  val widest: Double = values.map(_.deviation).reduce(_ max _)

  val least: Double = values.map(_.least).reduce(_ min _)
  val most: Double = values.map(_.most).reduce(_ max _)

  /** Pixels or readings, which share a unit, rather than a table's columns. */
  def isWide: Boolean = width >= 64
  def isPixels: Boolean = isWide && least >= 0 && most <= 1 && most >= 0.25
}

private[train] object Spread {

  /** The values of a block that are measured, and how many a row or a step has. */
  final case class Part(width: Int, of: LabelledBlock => HeapBlock)

  /** Values further than this many deviations from the mean are outliers. */
  private val Reach: Double = 4
  private val MaxTrims: Int = 8

  /** Of each part, in one job. */
  def of(blocks: RDD[LabelledBlock], parts: Seq[Part]): Seq[Spread] =
    measured(blocks, parts, None)

  /** Leaves outliers out once, which narrows a long tail only a little. */
  def withoutOutliers(blocks: RDD[LabelledBlock], part: Part, whole: Spread): Spread =
    measured(blocks, Seq(part), Some(whole)).head

  /** Leaves outliers out for as long as that halves a deviation. */
  def trimmed(blocks: RDD[LabelledBlock], part: Part, whole: Spread): Spread = {
    def trim(wide: Spread, trims: Int): Spread = {
      val narrow = withoutOutliers(blocks, part, wide)
      val better = narrow.values.zip(wide.values).map { case (inner, outer) =>
        if (inner.varies && 2 * inner.deviation < outer.deviation) inner else outer
      }
      val next = new Spread(better)
      if (better.corresponds(wide.values)(_ eq _) || trims == MaxTrims) next
      else trim(next, trims + 1)
    }
    trim(whole, 1)
  }

  private def measured(
      blocks: RDD[LabelledBlock],
      parts: Seq[Part],
      around: Option[Spread]): Seq[Spread] = {
    val bounds = around.map(spread => new Bounds(spread.values.toArray)).orNull
    val byPartition = blocks.mapPartitions { partition =>
      val all = parts.map(part => new Sums(part.width)).toVector
      for (block <- partition; (sums, part) <- all.zip(parts)) {
        sums.add(part.of(block), block.weights, bounds)
      }
      Iterator(all)
    }
    val sizes = ResultSizes(blocks.getNumPartitions, parts.map(56L * _.width).sum)
    val merged = OrderedMerge(byPartition, sizes)(_.zip(_).map { case (a, b) => a.merge(b) })
    merged.map(_.spread(bounds))
  }

  private final class Bounds(around: Array[Statistics]) extends Serializable {
    def exclude(column: Int, value: Double): Boolean =
      (value - around(column).mean).abs > Reach * around(column).deviation
  }

  /**
   * Of the values that are not 0, so that sparse and dense rows give the same. They are summed as
   * distances from the first one, since the squares of timestamps would round their variance away.
   */
  private final class Sums(width: Int) extends Serializable {
    private var weight: Double = 0
    private val excluded, filled, origins, sums, squares = new Array[Double](width)
    private val least = Array.fill(width)(Double.PositiveInfinity)
    private val most = Array.fill(width)(Double.NegativeInfinity)

    /** `bounds` may be null. */
    def add(block: HeapBlock, weights: Array[Double], bounds: Bounds): Unit = {
      val numbers = RowBlock.ofNumbers(block)
      val columns = numbers.sparse.map(_.columns).orNull
      for (row <- weights.indices) {
        val end = block.start(row + 1)
        var at = block.start(row)
        weight += weights(row) * (if (columns == null) (end - at) / width else 1)
        var column = 0
        while (at < end) {
          if (columns != null) column = columns(at) else if (column == width) column = 0
          val value = numbers.values(at)
          if (value != 0) {
            if (bounds != null && bounds.exclude(column, value)) excluded(column) += weights(row)
            else include(column, value, weights(row))
          }
          column += 1
          at += 1
        }
      }
    }

    private def include(column: Int, value: Double, rowWeight: Double): Unit = {
      if (filled(column) == 0) origins(column) = value
      val distance = value - origins(column)
      filled(column) += rowWeight
      sums(column) += rowWeight * distance
      squares(column) += rowWeight * distance * distance
      if (value < least(column)) least(column) = value
      if (value > most(column)) most(column) = value
    }

    def merge(other: Sums): Sums = {
      weight += other.weight
      for (at <- 0 until width) {
        if (filled(at) == 0) origins(at) = other.origins(at)
        val gap = other.origins(at) - origins(at)
        excluded(at) += other.excluded(at)
        filled(at) += other.filled(at)
        sums(at) += other.sums(at) + gap * other.filled(at)
        squares(at) += other.squares(at) + gap * (2 * other.sums(at) + gap * other.filled(at))
        least(at) = least(at).min(other.least(at))
        most(at) = most(at).max(other.most(at))
      }
      this
    }

    def spread(bounds: Bounds): Spread = new Spread(Vector.tabulate(width) { at =>
      val zeros = weight - excluded(at) - filled(at)
      // Fractional weights leave a remainder where no value is 0.
      val hasZeros = zeros > 1e-10 * weight && (bounds == null || !bounds.exclude(at, 0))
      if (filled(at) == 0) Statistics(0, 0, 0, 0, 0)
      else {
        val share = if (hasZeros) filled(at) / (filled(at) + zeros) else 1
        val offset = sums(at) / filled(at)
        val mean = origins(at) + offset
        val variance = (squares(at) / filled(at) - offset * offset).max(0)
        Statistics(
          share * mean,
          math.sqrt(share * (variance + (1 - share) * mean * mean)),
          share,
          if (hasZeros) least(at).min(0) else least(at),
          if (hasZeros) most(at).max(0) else most(at))
      }
    })
  }
}

package firesteel.train

import org.apache.spark.rdd.RDD

import firesteel.data.LabelledBlock
import firesteel.nn.tensors.{HeapBlock, RowBlock}
import firesteel.train.transfer.ReduceScatter

/**
 * Weighted statistics of one feature, or of one element of the label.
 *
 * @param deviation the standard deviation
 * @param nonZeroShare the fraction of the rows in which the value is not 0
 */
private[train] final case class ElementStats(
    mean: Double,
    deviation: Double,
    nonZeroShare: Double,
    min: Double,
    max: Double) {

  /** The root mean square. */
  def magnitude: Double = math.hypot(mean, deviation)

  /** A deviation below this may be nothing but rounding error. */
  def resolution: Double = mean.abs / (1 << 20)
  def varies: Boolean = deviation > resolution

  def isMostlyZero: Boolean = nonZeroShare < 0.5

  /** Whether the deviation is more than `times` that of `rest`, the same values without outliers. */
  def isInflatedByOutliers(rest: ElementStats, times: Double): Boolean =
    rest.varies && deviation > times * rest.deviation
}

/** The statistics of each element of a vector: a row of features, a step of a sequence, or a label. */
private[train] final class VectorStats(val values: IndexedSeq[ElementStats]) {
  def width: Int = values.length

  val maxMagnitude: Double = values.map(_.magnitude).reduce(_ max _)
  val maxDeviation: Double = values.map(_.deviation).reduce(_ max _)

  val min: Double = values.map(_.min).reduce(_ min _)
  val max: Double = values.map(_.max).reduce(_ max _)

  /**
   * Wide vectors are taken to be pixels or sensor readings, which share a unit, rather than the
   * columns of a table.
   */
  def isWide: Boolean = width >= 64

  /** Whether the values look like pixels that have been scaled to lie from 0 to 1. */
  def isPixels: Boolean = isWide && min >= 0 && max <= 1 && max >= 0.25
}

private[train] object VectorStats {

  /**
   * Selects what to measure in a block: an input or the label. `width` is the length of its
   * vectors.
   */
  final case class Part(width: Int, of: LabelledBlock => HeapBlock)

  /** Values further than this many deviations from the mean are outliers. */
  private val OutlierDeviations: Double = 4

  /** The most passes that `trimmed` makes, each of which is a Spark job. */
  private val MaxTrims: Int = 8

  /** Measures all parts in one Spark job. */
  def of(blocks: RDD[LabelledBlock], parts: Seq[Part]): Seq[VectorStats] =
    measured(blocks, parts, None)

  /**
   * Measures again without the outliers of `whole`. One such pass removes stray values, but narrows
   * a long-tailed distribution only a little.
   */
  def withoutOutliers(blocks: RDD[LabelledBlock], part: Part, whole: VectorStats): VectorStats =
    measured(blocks, Seq(part), Some(whole)).head

  /** Removes outliers repeatedly, for as long as a pass halves some deviation. */
  def trimmed(blocks: RDD[LabelledBlock], part: Part, whole: VectorStats): VectorStats = {
    def trim(wide: VectorStats, trims: Int): VectorStats = {
      val narrow = withoutOutliers(blocks, part, wide)
      val better = narrow.values.zip(wide.values).map { case (inner, outer) =>
        if (inner.varies && 2 * inner.deviation < outer.deviation) inner else outer
      }
      val next = new VectorStats(better)
      if (better.corresponds(wide.values)(_ eq _) || trims == MaxTrims) next
      else trim(next, trims + 1)
    }
    trim(whole, 1)
  }

  private def measured(
      blocks: RDD[LabelledBlock],
      parts: Seq[Part],
      earlier: Option[VectorStats]): Seq[VectorStats] = {
    val bounds = earlier.map(stats => new Bounds(stats.values.toArray)).orNull
    val senders = blocks.getNumPartitions
    val byPartition = blocks.mapPartitions { partition =>
      val all = parts.map(part => new Sums(part.width)).toVector
      for (block <- partition; (sums, part) <- all.zip(parts)) {
        sums.add(part.of(block), block.weights, bounds)
      }
      parts.indices.iterator.flatMap { part =>
        ReduceScatter.slices(parts(part).width, SumsBytes, senders) { (first, count) =>
          SumsSlice(part, first, all(part).slice(first, count))
        }
      }
    }
    val bytes = parts.map(SumsBytes * _.width).sum
    val merged = parts.map(part => new Array[ElementStats](part.width))
    new ReduceScatter(byPartition, bytes, bytes, spareBytes = 0).apply(_.reduceLeft(_.merge(_))) {
      slice => slice.sums.stats(bounds, slice.first).copyToArray(merged(slice.part), slice.first)
    }
    merged.map(stats => new VectorStats(stats.toVector))
  }

  /** `Sums` has seven doubles for each element. */
  private val SumsBytes: Long = 56

  /** The sums of one part's elements from `first` on. */
  private final case class SumsSlice(part: Int, first: Int, sums: Sums) {
    def merge(later: SumsSlice): SumsSlice = copy(sums = sums.merge(later.sums))
  }

  /** Recognises outliers by the statistics of an earlier pass. */
  private final class Bounds(earlier: Array[ElementStats]) extends Serializable {
    def exclude(column: Int, value: Double): Boolean =
      (value - earlier(column).mean).abs > OutlierDeviations * earlier(column).deviation
  }

  /**
   * Running sums over the non-zero values, so that sparse and dense rows give the same result.
   * Values are summed as distances from the first one, because squaring values as large as
   * timestamps would round their variance away.
   */
  private final class Sums(width: Int) extends Serializable {
    private var weight: Double = 0
    private val excluded, nonZeroWeight, origins, sums, squares = new Array[Double](width)
    private val min = Array.fill(width)(Double.PositiveInfinity)
    private val max = Array.fill(width)(Double.NegativeInfinity)

    /** Adds a block's rows. `bounds` is null if no outliers are to be left out. */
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
      if (nonZeroWeight(column) == 0) origins(column) = value
      val distance = value - origins(column)
      nonZeroWeight(column) += rowWeight
      sums(column) += rowWeight * distance
      squares(column) += rowWeight * distance * distance
      if (value < min(column)) min(column) = value
      if (value > max(column)) max(column) = value
    }

    def slice(first: Int, count: Int): Sums = {
      val part = new Sums(count)
      part.weight = weight
      for ((own, copy) <- arrays.zip(part.arrays)) System.arraycopy(own, first, copy, 0, count)
      part
    }

    private def arrays: Seq[Array[Double]] =
      Seq(excluded, nonZeroWeight, origins, sums, squares, min, max)

    def merge(other: Sums): Sums = {
      weight += other.weight
      for (at <- 0 until width) {
        if (nonZeroWeight(at) == 0) origins(at) = other.origins(at)
        val gap = other.origins(at) - origins(at)
        excluded(at) += other.excluded(at)
        nonZeroWeight(at) += other.nonZeroWeight(at)
        sums(at) += other.sums(at) + gap * other.nonZeroWeight(at)
        // The other's squares are moved to this origin by expanding (distance + gap)².
        val movedBy = gap * (2 * other.sums(at) + gap * other.nonZeroWeight(at))
        squares(at) += other.squares(at) + movedBy
        min(at) = min(at).min(other.min(at))
        max(at) = max(at).max(other.max(at))
      }
      this
    }

    /** `first` is the element that these sums start at. */
    def stats(bounds: Bounds, first: Int): Seq[ElementStats] = Vector.tabulate(width) { at =>
      val zeros = weight - excluded(at) - nonZeroWeight(at)
      // Fractional row weights can leave a rounding remainder even where no value is 0.
      val hasZeros = zeros > 1e-10 * weight && (bounds == null || !bounds.exclude(first + at, 0))
      if (nonZeroWeight(at) == 0) ElementStats(0, 0, 0, 0, 0)
      else {
        val share = if (hasZeros) nonZeroWeight(at) / (nonZeroWeight(at) + zeros) else 1
        val offset = sums(at) / nonZeroWeight(at)
        val mean = origins(at) + offset
        val variance = (squares(at) / nonZeroWeight(at) - offset * offset).max(0)
        ElementStats(
          share * mean,
          math.sqrt(share * (variance + (1 - share) * mean * mean)),
          share,
          if (hasZeros) min(at).min(0) else min(at),
          if (hasZeros) max(at).max(0) else max(at))
      }
    }
  }
}

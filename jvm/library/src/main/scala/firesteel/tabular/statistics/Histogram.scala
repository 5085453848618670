package firesteel.tabular.statistics

import java.util.Arrays

/**
 * Counts numbers in at most `capacity` buckets. A bucket holds the numbers that share their leading
 * bits, and as many bits are kept as the capacity allows. So the result does not depend on the
 * numbers' order or on how histograms were merged, and it is exact while there are few distinct
 * numbers.
 */
private[firesteel] final class Histogram(capacity: Int) extends Serializable {
  private var counted: Buckets = Buckets.of(Array.emptyDoubleArray)

  /** Numbers wait here until there are enough to be worth sorting and merging. */
  private var buffered: Array[Double] = Array.emptyDoubleArray
  private var bufferedCount: Int = 0

  /** Counts a number, which must not be NaN. */
  def add(value: Double): Unit = {
    if (bufferedCount == buffered.length) {
      if (bufferedCount >= 2 * capacity) flush()
      else buffered = Arrays.copyOf(buffered, (2 * bufferedCount).max(16))
    }
    buffered(bufferedCount) = value + 0.0 // Zero has one sign.
    bufferedCount += 1
  }

  def addAll(other: Histogram): Unit = counted = buckets.merged(other.buckets, capacity)

  /** The counts so far. It frees the buffer, since a histogram is mostly read when it is complete. */
  def buckets: Buckets = {
    flush()
    buffered = Array.emptyDoubleArray
    counted
  }

  /** Merges the buffered numbers into the buckets. */
  private def flush(): Unit = if (bufferedCount > 0) {
    counted = counted.merged(Buckets.of(Arrays.copyOf(buffered, bufferedCount)), capacity)
    bufferedCount = 0
  }
}

/**
 * The contents of a [[Histogram]]: buckets in rising order, each with its least number, its
 * greatest number and its count.
 *
 * @param droppedBits the trailing bits in which the numbers of one bucket may differ
 */
private[firesteel] final class Buckets private (
    val lows: Array[Double],
    val highs: Array[Double],
    val counts: Array[Long],
    private val droppedBits: Int)
    extends Serializable {
  def size: Int = counts.length
  def total: Long = counts.sum
  def least: Double = lows.head
  def greatest: Double = highs.last
  def range: Double = greatest - least
  def varies: Boolean = size > 0 && least < greatest

  def mean: Double = meanOf(identity)

  def deviation: Double = {
    val centre = mean
    math.sqrt(meanOf(value => (value - centre) * (value - centre)))
  }

  def quantile(share: Double): Double = at(counts.map(_.toDouble), Array(share)).head

  /**
   * The weighted quantiles at the `shares`, which must rise. Each bucket has one of the `weights`,
   * which is spread evenly over its range.
   */
  def at(weights: Array[Double], shares: Array[Double]): Array[Double] = {
    val whole = weights.sum
    var bucket = 0
    var before = 0.0
    shares.map { share =>
      while (bucket < size - 1 && before + weights(bucket) < share * whole) {
        before += weights(bucket)
        bucket += 1
      }
      val within = ((share * whole - before) / weights(bucket)).min(1.0)
      (lows(bucket) + within * (highs(bucket) - lows(bucket))).min(highs(bucket))
    }
  }

  /** The buckets of both, merged in order and then joined to fit the `capacity`. */
  private[tabular] def merged(other: Buckets, capacity: Int): Buckets = {
    val both = Buckets.allocate(size + other.size, droppedBits.max(other.droppedBits))
    var ours = 0
    var theirs = 0
    while (ours + theirs < both.size) {
      if (theirs == other.size || (ours < size && lows(ours) <= other.lows(theirs))) {
        both.take(ours + theirs, this, ours)
        ours += 1
      } else {
        both.take(ours + theirs, other, theirs)
        theirs += 1
      }
    }
    both.joined(capacity)
  }

  /**
   * Joins neighbouring buckets that differ only in dropped bits, and drops as few more bits as it
   * takes to fit the `capacity`.
   */
  private def joined(capacity: Int): Buckets = {
    val differing = new Array[Int](size)
    val byBits = new Array[Int](java.lang.Long.SIZE + 1)
    for (bucket <- 1 until size) {
      differing(bucket) = Buckets.differingBits(lows(bucket - 1), lows(bucket))
      byBits(differing(bucket)) += 1
    }
    // How many buckets are left if this many trailing bits are dropped.
    def left(bits: Int): Int = size.min(1) + byBits.drop(bits + 1).sum
    var bits = droppedBits
    while (left(bits) > capacity) bits += 1

    val fewer = Buckets.allocate(left(bits), bits)
    var place = -1
    for (bucket <- 0 until size) {
      if (bucket == 0 || differing(bucket) > bits) place += 1
      fewer.take(place, this, bucket)
    }
    fewer
  }

  /** Adds a `bucket` of the `source` to the one at `place` here. */
  private def take(place: Int, source: Buckets, bucket: Int): Unit = {
    val isFirst = counts(place) == 0
    if (isFirst) lows(place) = source.lows(bucket)
    if (isFirst || source.highs(bucket) > highs(place)) highs(place) = source.highs(bucket)
    counts(place) += source.counts(bucket)
  }

  /** The mean of `term` over all numbers, each of which is taken to lie at its bucket's middle. */
  private def meanOf(term: Double => Double): Double = {
    val all = total.toDouble
    val terms = counts.indices.map { bucket =>
      counts(bucket).toDouble / all * term((lows(bucket) + highs(bucket)) / 2)
    }
    terms.sum
  }
}

private object Buckets {

  /** Makes one bucket for each value. It sorts the array in place. */
  def of(values: Array[Double]): Buckets = {
    Arrays.sort(values)
    val counts = new Array[Long](values.length)
    Arrays.fill(counts, 1L)
    new Buckets(values, values, counts, droppedBits = 0)
  }

  private def allocate(size: Int, droppedBits: Int): Buckets =
    new Buckets(new Array(size), new Array(size), new Array(size), droppedBits)

  /** How many trailing bits must be dropped for the two to be equal. */
  private def differingBits(first: Double, second: Double): Int = {
    val difference =
      java.lang.Double.doubleToRawLongBits(first) ^ java.lang.Double.doubleToRawLongBits(second)
    java.lang.Long.SIZE - java.lang.Long.numberOfLeadingZeros(difference)
  }
}

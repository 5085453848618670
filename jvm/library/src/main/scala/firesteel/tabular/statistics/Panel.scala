package firesteel.tabular.statistics

import java.util.Arrays

/**
 * Rows seen as a panel: a table that measures the same entities once in each period. The sample's
 * first feature is the period. The others are the traits, by which rows are compared.
 *
 * In independent rows, a row's nearest neighbour is as likely to lie in its own period as in the
 * one before. In a panel it lies in the one before, because that is the same entity a little
 * earlier. Linking each row to that neighbour gives the entities.
 */
private final class Panel(val sample: RowSample) {
  import Panel._

  private val traits: Array[Feature] = sample.features.tail.toArray
  private val isNumber: Array[Boolean] = traits.map(_.isNumber)

  /** The rows of each period, in the order of time. */
  private val rowsOf: IndexedSeq[Array[Int]] =
    Array.range(0, sample.size).groupBy(sample.features.head.groups.ofRow).toVector
      .sortBy(_._1).map(_._2)

  /** For each row, its numbers' ranks within its period, which common growth does not change. */
  private val points: Array[Array[Double]] = {
    val all = Array.ofDim[Double](sample.size, traits.length)
    for (at <- traits.indices; rows <- rowsOf) {
      val values = rows.map(row => traits(at).groups.ofRow(row).toDouble)
      val ranks = if (isNumber(at)) RowGroups.of(values).ranks else values
      for (index <- rows.indices) all(rows(index))(at) = ranks(index)
    }
    all
  }

  /**
   * Some random rows, each with its period's index. A sample holds only a share of their
   * predecessors, so it needs more of them to show as much.
   */
  private val probes: IndexedSeq[(Int, Int)] =
    (1 until rowsOf.length).flatMap(at => rowsOf(at).map(_ -> at))
      .sortBy(_._1).take((Probes / sample.share / sample.share).toInt)

  /** How far any two rows differ in each trait, and the weights that make those gaps equal. */
  private val usual: Array[Double] = meanGaps(probes.map(_._1).zip(probes.tail.map(_._1)))
  private val plain: Array[Double] = usual.map(gap => 1 / (gap + 1e-9))

  /** Whether the rows are a panel. */
  def isLikely: Boolean = {
    // In a grid of few values, every period has each combination once, and new rows will too.
    val combinations = traits.map(_.groups.count.toDouble).product
    combinations >= 100 * rowsOf.head.length / sample.share && {
      // Of two periods, the larger would be nearer more often, so each is cut to the smaller's size.
      val periods = rowsOf.zip(rowsOf.tail).map { case (before, own) =>
        val size = before.length.min(own.length)
        Seq(before, own).map(rows => new Neighbours(rows.take(size), plain, probes.length))
      }
      val nearerBefore = probes.count { case (row, at) =>
        periods(at - 1).head.distanceFrom(row) < periods(at - 1).last.distanceFrom(row)
      }
      // By chance, half of them are. This asks for four standard errors more.
      nearerBefore >= probes.length / 2.0 + 2 * math.sqrt(probes.length.toDouble)
    }
  }

  /** The traits, from the one that changes least between periods to the one that changes most. */
  def steadiestFirst: Seq[Feature] = {
    val weights = sharpened(plain)
    traits.indices.sortWith((a, b) => weights(a) * usual(a) > weights(b) * usual(b)).map(traits(_))
  }

  /**
   * Matches each period's rows with those of the one before. Rows that are each other's nearest are
   * matched first, and any row that is left in the end joins its nearest.
   */
  def entities: RowGroups = {
    val weights = sharpened(sharpened(plain))
    // Linking is done once, and only for a real panel, so it may take far longer than the test.
    val searches = sample.size / 50
    val entityOf = Array.tabulate(sample.size)(_.toDouble)
    for ((earlier, later) <- rowsOf.zip(rowsOf.tail)) {
      var (unmatchedEarlier, unmatchedLater) = (earlier, later)
      for (_ <- 1 to MatchingRounds if unmatchedEarlier.nonEmpty) {
        val before = new Neighbours(unmatchedEarlier, weights, searches)
        val after = new Neighbours(unmatchedLater, weights, searches)
        val pairs = unmatchedLater.map(row => row -> before.nearest(row))
          .filter { case (row, partner) => after.nearest(partner) == row }
        for ((row, partner) <- pairs) entityOf(row) = entityOf(partner)
        unmatchedLater = unmatchedLater.diff(pairs.map(_._1).toSeq)
        unmatchedEarlier = unmatchedEarlier.diff(pairs.map(_._2).toSeq)
      }
      val before = new Neighbours(earlier, weights, searches)
      for (row <- unmatchedLater) entityOf(row) = entityOf(before.nearest(row))
    }
    RowGroups.of(entityOf)
  }

  /** Makes a trait count the more, the less it changes between rows that seem to belong together. */
  private def sharpened(weights: Array[Double]): Array[Double] = {
    val periods = rowsOf.map(new Neighbours(_, weights, probes.length))
    val pairs = probes.map { case (row, at) => row -> periods(at - 1).nearest(row) }
    meanGaps(pairs).zip(usual).map { case (gap, mean) => 1 / (gap + 0.02 * mean + 1e-9) }
  }

  /** How far two rows differ in the trait `at`. Different categories are 1 apart. */
  private def gap(first: Int, second: Int, at: Int): Double = {
    val difference = math.abs(points(first)(at) - points(second)(at))
    if (isNumber(at)) difference else math.min(difference, 1.0)
  }

  /** For each trait, the mean gap within these pairs of rows. */
  private def meanGaps(pairs: Seq[(Int, Int)]): Array[Double] = Array.tabulate(traits.length) {
    at => pairs.map { case (first, second) => gap(first, second, at) }.sum / pairs.length
  }

  /**
   * Finds the nearest of some `rows`, by the weighted sum of the gaps. They are sorted along the
   * trait that separates them most, so a search ends where that gap alone is too large. The more
   * `searches` there will be, the sooner each gives up, which bounds their time.
   */
  private final class Neighbours(rows: Array[Int], weights: Array[Double], searches: Int) {
    private val reach: Int = (Visits / searches.max(1)).max(MinReach)

    private val axis: Int = weights.indices.maxBy { at =>
      weights(at) * usual(at) * (1 - traits(at).groups.collisionRate)
    }
    private val sorted: Array[Int] = rows.sortWith(points(_)(axis) < points(_)(axis))
    private val places: Array[Double] = sorted.map(points(_)(axis))

    def distanceFrom(row: Int): Double = distance(row, nearest(row), Double.PositiveInfinity)

    /** The nearest to `row`, apart from itself. */
    def nearest(row: Int): Int = {
      val found = Arrays.binarySearch(places, points(row)(axis))
      val middle = if (found < 0) -found - 1 else found
      var (best, least) = (sorted(0), Double.PositiveInfinity)
      // Whether the row at this position was near enough along the axis to be worth a look.
      def visit(position: Int): Boolean = position >= 0 && position < sorted.length && {
        val other = sorted(position)
        val gaps = if (other == row) least else distance(row, other, least)
        if (gaps < least) {
          best = other
          least = gaps
        }
        weights(axis) * gap(row, other, axis) < least
      }
      var (offset, goesUp, goesDown) = (0, true, true)
      while ((goesUp || goesDown) && offset < reach) {
        goesUp &&= visit(middle + offset)
        offset += 1
        goesDown &&= visit(middle - offset)
      }
      best
    }

    /** The distance of two rows, or some value of at least `limit` if it is that large. */
    private def distance(first: Int, second: Int, limit: Double): Double = {
      var sum = 0.0
      var at = 0
      while (at < weights.length && sum < limit) {
        sum += weights(at) * gap(first, second, at)
        at += 1
      }
      sum
    }
  }
}

private object Panel {

  /** The number of rows whose neighbours decide whether a whole table is a panel. */
  private val Probes: Int = 600

  /** About how many rows all searches together look at on each side, and the fewest that one does. */
  private val Visits: Int = 1 << 22
  private val MinReach: Int = 256

  /** How often the rows that are left over look for a partner again. */
  private val MatchingRounds: Int = 8
}

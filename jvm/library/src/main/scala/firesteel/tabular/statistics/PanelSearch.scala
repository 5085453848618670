package firesteel.tabular.statistics

import org.apache.spark.sql.Column
import org.apache.spark.sql.functions.{array, coalesce, lit, udf}

/**
 * Finds the entities of a panel that has no key, such as states that are measured once a year.
 *
 * In independent rows, a row's nearest neighbour is as likely to lie in its own period as in the
 * one before. In a panel it lies in the one before, because that is the same entity a little
 * earlier. Linking each row to that neighbour gives the entities. The sample must hold the whole
 * table.
 *
 * A trait is any feature other than the period. Rows are compared by their traits.
 */
private[firesteel] final class PanelSearch(sample: RowSample, similarity: LabelSimilarity) {
  import PanelSearch._

  private val features = sample.features
    .filter(feature =>
      feature.groups.count > 1 && (feature.isNumber || !feature.column.kind.isList))
    .take(MaxFeatures)

  /** The entities of the first column that turns out to be a panel's period. */
  def entity: Option[Entity] =
    if (sample.share < 1) None
    else {
      val periods = features.filter(isPeriod).sortBy(-_.groups.count).take(MaxCandidates)
      periods.iterator.map(new Panel(_).entity).collectFirst { case Some(found) => found }
    }

  /** A period is a whole number or a time, whose values all have about as many rows. */
  private def isPeriod(feature: Feature): Boolean = {
    val sizes = feature.groups.sizes
    feature.buckets.exists(_.lows.forall(_.isWhole)) && sizes.length <= MaxPeriods &&
    sizes.min >= MinEntities && sizes.max <= (2 * sizes.min).min(MaxEntities)
  }

  /** The rows, seen as a panel whose periods are the values of `period`. */
  private final class Panel(period: Feature) {

    /** The rows of each period, in the order of time. */
    private val rowsOf: IndexedSeq[Array[Int]] =
      (0 until sample.size).toArray.groupBy(period.groups.ofRow).toVector.sortBy(_._1).map(_._2)
    private val traits: Array[Feature] = features.filterNot(_ eq period).toArray
    private val isNumber: Array[Boolean] = traits.map(_.isNumber)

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

    /** The linked rows, if they are a panel whose entities share their labels. */
    def entity: Option[Entity] = {
      // In a grid of few values, every period has each combination once, and new rows will too.
      val isSparse = traits.map(_.groups.count.toDouble).product >= 100.0 * rowsOf.head.length
      // Some random rows, each with its period's index, and how far any two of them differ by
      // trait.
      val probes = (1 until rowsOf.length).flatMap(at => rowsOf(at).map(_ -> at))
        .sortBy(_._1).take(Probes)
      val usual = meanGaps(probes.map(_._1).zip(probes.tail.map(_._1)))
      // A trait counts the more, the less it changes between the rows that seem to belong together.
      def sharpened(weights: Array[Double]): Array[Double] = {
        val pairs = probes.map { case (row, at) => row -> nearest(row, rowsOf(at - 1), weights) }
        meanGaps(pairs).zip(usual).map { case (gap, mean) => 1 / (gap + 0.02 * mean + 1e-9) }
      }
      // By chance, half of the probes are nearer to the period before. This asks for four standard
      // errors more.
      def isPanel(weights: Array[Double]): Boolean = probes.count { case (row, at) =>
        def least(rows: Array[Int]): Double = distance(row, nearest(row, rows, weights), weights)
        least(rowsOf(at - 1)) < least(rowsOf(at))
      } >= probes.length / 2.0 + 2 * math.sqrt(probes.length.toDouble)

      val plain = usual.map(gap => 1 / (gap + 1e-9))
      if (!isSparse || !isPanel(plain)) None
      else {
        val groups = linked(sharpened(sharpened(plain)))
        val effect = similarity.of(groups).groupEffect
        if (!effect.exceeds(EntitySearch.MinLeak)) None
        else Some(Entity(Seq(period), None, groups, effect.value, links = Some(lookUp(groups))))
      }
    }

    /**
     * Matches each period's rows with those of the one before. Rows that are each other's nearest
     * are matched first, and any row that is left in the end joins its nearest.
     */
    private def linked(weights: Array[Double]): RowGroups = {
      val entityOf = Array.tabulate(sample.size)(_.toDouble)
      for ((earlier, later) <- rowsOf.zip(rowsOf.tail)) {
        var (unmatchedEarlier, unmatchedLater) = (earlier, later)
        for (_ <- 1 to MatchingRounds if unmatchedEarlier.nonEmpty) {
          val pairs = unmatchedLater.map(row => row -> nearest(row, unmatchedEarlier, weights))
            .filter { case (row, partner) => nearest(partner, unmatchedLater, weights) == row }
          for ((row, partner) <- pairs) entityOf(row) = entityOf(partner)
          unmatchedLater = unmatchedLater.diff(pairs.map(_._1).toSeq)
          unmatchedEarlier = unmatchedEarlier.diff(pairs.map(_._2).toSeq)
        }
        for (row <- unmatchedLater) entityOf(row) = entityOf(nearest(row, earlier, weights))
      }
      RowGroups.of(entityOf)
    }

    /** How far two rows differ in the trait `at`. Different categories are 1 apart. */
    private def gap(first: Int, second: Int, at: Int): Double = {
      val difference = math.abs(points(first)(at) - points(second)(at))
      if (isNumber(at)) difference else math.min(difference, 1.0)
    }

    /** For each trait, the mean gap within these pairs of rows. */
    private def meanGaps(pairs: Seq[(Int, Int)]): Array[Double] = Array.tabulate(traits.length) {
      at =>
        pairs.map { case (first, second) => gap(first, second, at) }.sum / pairs.length
    }

    /** The weighted sum of two rows' gaps in all traits. */
    private def distance(first: Int, second: Int, weights: Array[Double]): Double = {
      var sum = 0.0
      var at = 0
      while (at < weights.length) {
        sum += weights(at) * gap(first, second, at)
        at += 1
      }
      sum
    }

    /** The one of `rows` that is nearest to `row`, apart from itself. */
    private def nearest(row: Int, rows: Array[Int], weights: Array[Double]): Int = {
      var best = rows(0)
      var least = Double.PositiveInfinity
      for (index <- rows.indices) if (rows(index) != row) {
        val found = distance(row, rows(index), weights)
        if (found < least) {
          best = rows(index)
          least = found
        }
      }
      best
    }
  }

  /** A column that finds a row's group by its values. */
  private def lookUp(groups: RowGroups): Column = {
    val (numbers, categories) = features.partition(_.isNumber)
    val groupOf = (0 until sample.size).map { row =>
      ColumnSurvey.hashOf((numbers ++ categories).map(_.values(row)).toArray) -> groups.ofRow(row)
    }.toMap
    val find = udf { (values: Array[Double], strings: Array[String]) =>
      groupOf.get(ColumnSurvey.hashOf(values ++ strings.map(CategorySurvey.digestOf(_: String))))
    }
    find(
      array(numbers.map(number => coalesce(number.selected, lit(Double.NaN))): _*),
      array(categories.map(_.column.selected): _*).cast("array<string>"))
  }
}

private object PanelSearch {
  private val MaxFeatures: Int = 32

  /** How many columns are tried as the period. */
  private val MaxCandidates: Int = 3

  /** The bounds on the rows of one period. Linking them takes time in their square. */
  private val MinEntities: Int = 20
  private val MaxEntities: Int = 4096

  /** With more periods, new rows are taken to be of the same entities, so none is held out. */
  private val MaxPeriods: Int = 100

  /** The number of rows whose neighbours decide whether the table is a panel. */
  private val Probes: Int = 600

  /** How often the rows that are left over look for a partner again. */
  private val MatchingRounds: Int = 8
}

package firesteel.tabular.statistics

import java.util.Arrays

import org.apache.spark.sql.Column
import org.apache.spark.sql.functions.{array, coalesce, lit, udf}

/**
 * Finds the entities of a [[Panel]] that has no key, such as states that are measured once a year.
 * The sample shows whether the table is one. Linking its rows then needs all of them.
 *
 * @param allRows reads every row of some columns. It is called only if the sample is not the whole
 *   table, and looks like a panel
 */
private[firesteel] final class PanelSearch(
    sample: RowSample,
    allRows: Seq[TableColumn] => RowSample) {
  import PanelSearch._

  private val tableRows: Double = sample.size / sample.share

  private val features = sample.features
    .filter(feature =>
      feature.groups.count > 1 && (feature.isNumber || !feature.column.kind.isList))

  /** The entities of the first column that turns out to be a panel's period. */
  def entity: Option[Entity] =
    if (tableRows > MaxRows) None
    else {
      val periods = features.filter(isPeriod).sortBy(-_.groups.count).take(MaxCandidates)
      periods.iterator.map(entityBy).collectFirst { case Some(found) => found }
    }

  /** A period is a whole number or a time, whose values all have about as many rows. */
  private def isPeriod(feature: Feature): Boolean = {
    val sizes = feature.groups.sizes
    feature.buckets.exists(_.lows.forall(_.isWhole)) && sizes.length <= MaxPeriods &&
    sizes.min >= MinEntities && sizes.max <= 2 * sizes.min
  }

  /** The linked rows, if they are a panel of this `period` whose entities share their labels. */
  private def entityBy(period: Feature): Option[Entity] = {
    val traits = features.filterNot(_ eq period).take(MaxTraits)
    Some(new Panel(sample.copy(features = period +: traits)))
      .filter(_.isLikely)
      .flatMap(panel =>
        if (sample.share == 1) Some(panel) else Some(whole(panel)).filter(_.isLikely))
      .flatMap { panel =>
        val groups = panel.entities
        val effect = new LabelSimilarity(panel.sample).of(groups).groupEffect
        Some(effect).filter(_.exceeds(EntitySearch.MinLeak)).map { leak =>
          val sampled = sample.copy(features = panel.sample.features.map(sameIn(sample)))
          val links = new Links(panel.sample, groups)
          val linked = Some(links.column(sampled))
          Entity(Seq(period), None, links.groupsOf(sampled), leak.value, links = linked)
        }
      }
  }

  /** The panel of all the table's rows, with as many of its steadiest traits as there is room for. */
  private def whole(part: Panel): Panel = {
    // One position of a vector brings all the others with it.
    def values(some: Seq[Feature]): Double =
      tableRows * sample.features.count(feature => some.exists(_.column == feature.column))
    val ranked = part.sample.features.head +: part.steadiestFirst
    val kept = ranked.inits.find(some => some.length <= 2 || values(some) <= MaxValues).get
    val all = allRows(kept.map(_.column))
    new Panel(all.copy(features = kept.map(sameIn(all)).toVector))
  }

  private def sameIn(rows: RowSample)(wanted: Feature): Feature =
    rows.features.find(own => own.column == wanted.column && own.position == wanted.position).get
}

private object PanelSearch {

  /** A larger table gets so few epochs that the network cannot learn its entities by heart. */
  private val MaxRows: Int = 500000

  /** The most traits that rows are compared by, and the most values of them that the driver holds. */
  private val MaxTraits: Int = 31
  private val MaxValues: Double = 1 << 22

  /** How many columns are tried as the period. */
  private val MaxCandidates: Int = 3

  /** The fewest sampled rows of one period. */
  private val MinEntities: Int = 20

  /** With more periods, new rows are taken to be of the same entities, so none is held out. */
  private val MaxPeriods: Int = 100

  /** Finds a row's entity by a hash of its values: first the numbers, and then the categories. */
  private final class Links private (hashes: Array[Long]) extends Serializable {
    private val entities: Array[Int] = new Array(hashes.length)

    def this(linked: RowSample, groups: RowGroups) = {
      this(hashesOf(linked).sorted)
      for ((hash, row) <- hashesOf(linked).zipWithIndex) {
        entities(Arrays.binarySearch(hashes, hash)) = groups.ofRow(row)
      }
    }

    def groupsOf(rows: RowSample): RowGroups =
      RowGroups.of(hashesOf(rows).map(entityOf(_).fold(Double.NaN)(_.toDouble)))

    /** The entity of each row of the table, from the columns that `rows` has. */
    def column(rows: RowSample): Column = {
      val (numbers, categories) = rows.features.partition(_.isNumber)
      val find = udf { (values: Array[Double], strings: Array[String]) =>
        entityOf(ColumnSurvey.hashOf(values ++ strings.map(CategorySurvey.digestOf(_: String))))
      }
      find(
        array(numbers.map(number => coalesce(number.selected, lit(Double.NaN))): _*),
        array(categories.map(_.column.selected): _*).cast("array<string>"))
    }

    private def entityOf(hash: Long): Option[Int] =
      Some(Arrays.binarySearch(hashes, hash)).filter(_ >= 0).map(entities)
  }

  private def hashesOf(rows: RowSample): Array[Long] = {
    val ordered = rows.features.sortBy(!_.isNumber).toArray
    Array.tabulate(rows.size)(row => ColumnSurvey.hashOf(ordered.map(_.values(row))))
  }
}

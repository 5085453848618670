package firesteel.tabular.statistics

import scala.annotation.tailrec

import org.apache.spark.sql.Column

/**
 * A kind of thing that has several rows in a table, such as a person. A panel is a table that
 * measures the same entities once in each period, and [[PanelSearch]] finds those.
 *
 * @param key the features that are equal in one entity's rows or, with `links`, the panel's period
 * @param id a feature that names each entity by itself, if there is one
 * @param count about how many entities the table has
 * @param strength the share of the label's variance that random folds would leak
 * @param returns whether each has so many rows that new rows are most likely of the same entities
 * @param hasFingerprint whether columns other than the id tell the entities apart too
 * @param links for a panel without a key, the column that gives each row's entity
 */
private[firesteel] final case class Entity(
    key: Seq[Feature],
    id: Option[Feature],
    count: Double,
    strength: Double,
    returns: Boolean = false,
    hasFingerprint: Boolean = false,
    links: Option[Column] = None) {

  /** The columns that are equal in one entity's rows. */
  def columns: Seq[Column] = links.fold(key.map(_.selected))(Seq(_))
}

/**
 * Looks for entities whose rows would give each other's labels away across random folds. They need
 * no id: a repeated income, or an age, a town and a job together, identify a person as well.
 *
 * A key is a set of features, and its groups are the sampled rows that agree in all of them. The
 * leak is the share of the label's variance that a row shares with others of its group. The tabular
 * estimators keep an entity's rows in one validation fold.
 */
private[firesteel] final class EntitySearch(sample: RowSample, similarity: LabelSimilarity) {
  import EntitySearch._

  private val features = sample.features.take(MaxFeatures).filter(_.groups.count > 1)
  private val hasCopies = sample.counts.exists(_ > 1)

  /**
   * The entities that were found. The search starts from the columns whose groups share their
   * labels, and from those with the most values.
   */
  private val found: Seq[Entity] = {
    val repeating = features.filter { feature =>
      repeatedShare(feature.groups) >= MinLeak && !isMostlyOneValue(feature)
    }
    val measured = repeating.map(feature => feature -> similarity.of(feature.groups)).toMap
    def effect(feature: Feature): Estimate = measured(feature).groupEffect
    val alike =
      repeating.filter(effect(_).exceeds(MinLeak)).sortWith(effect(_).value > effect(_).value)
    val seeds = (alike.take(Seeds) ++ repeating.sortBy(-_.groups.count).take(Seeds)).distinct
    seeds.flatMap(seed => refined(Seq(seed), seed.groups, measured(seed), Nil))
  }

  /** The strongest entity that has so few rows that new rows are likely to be of new entities. */
  def withFewRows: Option[Entity] = strongest(found.filterNot(_.returns))

  /** The strongest entity that has more rows, and that one column names. */
  def withManyRows: Option[Entity] = strongest(found.filter(_.returns))

  /** Of two keys for one entity, the id is the better. */
  private def strongest(entities: Seq[Entity]): Option[Entity] =
    entities.reduceOption { (best, next) =>
      def merit(entity: Entity): Double = entity.strength * (if (entity.id.isEmpty) 1 else 1.25)
      if (merit(next) > merit(best)) next else best
    }

  /**
   * Adds the column that most often agrees with `key`, until the groups are entities with few rows.
   *
   * @param coarser the entities that shorter keys have given
   */
  @tailrec
  private def refined(
      key: Seq[Feature],
      groups: RowGroups,
      alike: Similarity,
      coarser: Seq[Entity]): Seq[Entity] = {
    val others = features.filterNot(key.contains).map(new Agreement(_, groups))
    val entities = coarser ++ entity(key, groups, alike, others.filter(_.isConstant).map(_.feature))
    val related = others.filter(_.isAboveChance)
    if (entities.exists(!_.returns) || related.isEmpty || key.length == MaxKey) entities
    else {
      val next = related.maxBy(_.zScore).feature
      // In this order, neighbouring groups differ in the first column alone, and only a little.
      val finer = next.groups.splitBy(groups)
      refined(key :+ next, finer, similarity.of(finer), entities)
    }
  }

  /**
   * The entity that `groups` stand for, if their rows share their labels and new rows could belong
   * to new groups.
   *
   * @param constant the other features that are constant within each group
   */
  private def entity(
      key: Seq[Feature],
      groups: RowGroups,
      alike: Similarity,
      constant: Seq[Feature]): Option[Entity] = {
    val leak = alike.groupEffect.copy(value = alike.groupEffect.value * repeatedShare(groups))
    // Columns of few values meet in every combination, and new rows will have those too.
    val isSparse = groups.collisionRate >= 3 * key.map(_.groups.collisionRate).product || {
      groups.count / sample.share < 0.1 * key.map(_.groups.count.toDouble).product
    }
    if (!leak.exceeds(MinLeak) || (key.length > 1 && !isSparse)) None
    else {
      val traits = key ++ constant
      val id = traits.find(isIdOf(groups))
      val attributes = traits.filterNot(id.contains)
      val hasFingerprint = (attributes.length > 1 || id.nonEmpty) &&
        attributes.map(_.groups).reduceOption(_.splitBy(_)).exists(_.count >= groups.count / 2)
      val hasOneLabel = alike.withinGroups <= (if (sample.hasClasses) 0.02 else 1e-9)
      val rows = rowsEach(groups)
      // An entity that the network can recognise counts as having few rows up to this many.
      val maxIdentified = if (leak.value >= 0.5) 100.0 else 30.0
      val hasFewRows = hasOneLabel || rows <= (if (id.isEmpty) 30 else 15) ||
        (rows <= maxIdentified && (hasFingerprint || (id.nonEmpty && hasSteadyNumber(
          groups,
          traits))))
      // The network can learn a curve through so few values of one number.
      val minCount = if (id.nonEmpty || hasFingerprint || hasOneLabel) 20 else 100
      val hasOtherInputs = features.length > 1 || (id.isEmpty && groups.count >= 100)
      val (count, strength) = (groups.count.toDouble, leak.value)
      if (groups.count < minCount || !hasOtherInputs) None
      else if (hasFewRows) Some(Entity(id.fold(key)(Seq(_)), id, count, strength))
      else {
        // Without an id, a number that differs between entities can say which ones are known.
        val name = id.orElse(traits.find { feature =>
          feature.column.kind == ColumnKind.Number && feature.groups.count >= 0.9 * groups.count
        })
        name.map(by => Entity(Seq(by), name, count, strength, returns = true, hasFingerprint))
      }
    }
  }

  /** Whether some number hardly changes within a group, as a state's population does. */
  private def hasSteadyNumber(groups: RowGroups, apartFrom: Seq[Feature]): Boolean =
    features.diff(apartFrom).exists { feature =>
      feature.isNumber && feature.groups.count >= groups.count && {
        val asLabel = sample.copy(labels = Vector(feature.filled), hasClasses = false)
        new LabelSimilarity(asLabel).of(groups).withinGroups <= 0.1
      }
    }

  /**
   * Whether over a third of the rows have one value. Such a feature is no key, because those rows
   * would share one fold. Missing values do not count, since their rows are spread over all folds.
   */
  private def isMostlyOneValue(feature: Feature): Boolean =
    feature.values.indices.exists { row =>
      val equal = feature.groups.sizes(feature.groups.ofRow(row))
      equal > sample.size / 3 && !feature.values(row).isNaN
    }

  private def isIdOf(groups: RowGroups)(feature: Feature): Boolean =
    !feature.column.kind.isList && feature.groups.count >= 0.9 * groups.count &&
      (!feature.isNumber || feature.isSerialNumber(sample.share))

  /**
   * Estimates the share of the table's rows that are in a group with others. Huge groups do not
   * count.
   */
  private def repeatedShare(groups: RowGroups): Double = {
    var repeated = 0.0
    for (row <- 0 until sample.size) {
      val size = groups.sizes(groups.ofRow(row))
      if (size > 1) repeated += (if (size > HugeShare * sample.size) 0 else 1 / sample.share)
      else if (hasCopies && sample.counts(row) > 1) repeated += 1
    }
    (repeated / sample.size.max(1)).min(1)
  }

  /**
   * Estimates an entity's mean number of rows in the whole table. A huge group, such as the nulls,
   * is no entity.
   */
  private def rowsEach(groups: RowGroups): Double = {
    val sizes = groups.ofRow.map(groups.sizes)
    java.util.Arrays.sort(sizes)
    val typical = sizes(sizes.length / 2)
    val ordinary = sizes.takeWhile(_ <= 4 * typical + 4)
    val copies = sample.counts.sum.toDouble / sample.size
    copies * (1 + (ordinary.map(_.toDouble).sum / ordinary.length - 1) / sample.share)
  }

  /**
   * Measures how often `feature` is equal in two rows of one group, against how often it would be
   * by chance.
   */
  private final class Agreement(val feature: Feature, groups: RowGroups) {
    private var (pairs, equal) = (0.0, 0.0)
    for (row <- 0 until sample.size) {
      val partner = groups.partners(row)
      if (partner >= 0) {
        pairs += 1
        if (feature.groups.ofRow(row) == feature.groups.ofRow(partner)) equal += 1
      }
      if (hasCopies && sample.counts(row) > 1) {
        pairs += sample.share
        equal += sample.share
      }
    }
    private val chance = feature.groups.collisionRate

    val zScore: Double = (equal - pairs * chance) / math.sqrt(1 + pairs * chance * (1 - chance))
    def isAboveChance: Boolean = zScore >= 5
    def isConstant: Boolean = isAboveChance && pairs - equal <= 0.1 * pairs * (1 - chance)
  }
}

private object EntitySearch {
  private val MaxFeatures: Int = 256

  /** How many columns of each of the two sorts the search starts from. */
  private val Seeds: Int = 3

  /** The most features in one key. */
  private val MaxKey: Int = 5

  /** A group with more than this share of the sample is too large to be an entity. */
  private val HugeShare: Double = 0.1

  /**
   * If groups share less of the label's variance than this, random folds report nearly the true
   * error.
   */
  val MinLeak: Double = 0.1
}

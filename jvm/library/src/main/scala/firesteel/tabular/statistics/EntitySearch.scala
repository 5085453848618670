package firesteel.tabular.statistics

import scala.annotation.tailrec

import org.apache.spark.sql.Column

/**
 * A kind of thing that has several rows in a table, such as a person. A panel is a table that
 * measures the same entities once in each period, and [[PanelSearch]] finds those.
 *
 * @param key the features that are equal in one entity's rows or, with `links`, the panel's period
 * @param id a feature that names each entity by itself, if there is one
 * @param groups the sampled rows of each entity
 * @param strength the share of the label's variance that random folds would leak
 * @param returns whether each has so many rows that new rows are most likely of the same entities
 * @param links for a panel without a key, the column that gives each row's entity
 */
private[firesteel] final case class Entity(
    key: Seq[Feature],
    id: Option[Feature],
    groups: RowGroups,
    strength: Double,
    returns: Boolean = false,
    links: Option[Column] = None) {

  /** The number of entities in the sample. The table has at least as many. */
  def count: Double = groups.count.toDouble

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

  private val features = sample.features.filter(_.groups.count > 1)

  /**
   * By how much the square of a z-score is lowered in a wide table, so that its columns together
   * are no more likely to pass by chance than `ManyFeatures` are.
   */
  private val allowance: Double = 2 * math.log((features.length / ManyFeatures).max(1))

  /** Whether any row occurs more than once in the table. The sample holds it once, with a count. */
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

  /** The entities that have so few rows that new rows are likely to be of new entities. */
  def withFewRows: Seq[Entity] = strongestFirst(found.filterNot(_.returns))

  /** The entities that have more rows, and that one column names. */
  def withManyRows: Seq[Entity] = strongestFirst(found.filter(_.returns))

  /** Sorts entities by how much they leak. Of two keys for one entity, the id is the better. */
  private def strongestFirst(entities: Seq[Entity]): Seq[Entity] = {
    def merit(entity: Entity): Double = entity.strength * (if (entity.id.isEmpty) 1 else IdBonus)
    entities.sortWith(merit(_) > merit(_))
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
    val Estimate(effect, zScore) = alike.groupEffect
    val leak =
      Estimate(effect * repeatedShare(groups), math.sqrt((zScore * zScore.abs - allowance).max(0)))
    // Columns of few values meet in every combination, and new rows will have those too.
    val isSparse = groups.collisionRate >= 3 * key.map(_.groups.collisionRate).product || {
      groups.count / sample.share < 0.1 * key.map(_.groups.count.toDouble).product
    }
    if (!leak.exceeds(MinLeak) || (key.length > 1 && !isSparse)) None
    else {
      val traits = key ++ constant
      val id = traits.find(isIdOf(groups))
      val attributes = traits.filterNot(id.contains)
      // Whether columns other than the id tell at least half of the entities apart.
      val hasFingerprint = (attributes.length > 1 || id.nonEmpty) &&
        attributes.map(_.groups).reduceOption(_.splitBy(_)).exists(_.count >= groups.count / 2)
      val hasOneLabel = alike.withinGroups <= (if (sample.hasClasses) 0.02 else 1e-9)
      val rows = rowsEach(groups)
      def isRecognisable: Boolean =
        hasFingerprint || (id.nonEmpty && hasSteadyNumber(groups, traits))
      val hasFewRows = hasOneLabel || rows <= (if (id.isEmpty) FewRows else FewRowsOfId) ||
        (rows <= (if (leak.value >= 0.5) FewRowsOfStrongLeak else FewRows) && isRecognisable)
      val isOneNumber = id.isEmpty && !hasFingerprint && (!hasOneLabel || features.length == 1)
      val minCount = if (isOneNumber) MinEntitiesOfOneNumber else MinEntities
      if (groups.count < minCount) None
      else if (hasFewRows) Some(Entity(id.fold(key)(Seq(_)), id, groups, leak.value))
      else {
        // Without an id, a number that differs between entities can say which ones are known.
        val name = id.orElse(traits.find { feature =>
          feature.column.kind == ColumnKind.Number && feature.groups.count >= 0.9 * groups.count
        })
        name.map(by => Entity(Seq(by), name, groups, leak.value, returns = true))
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

  /** Whether a feature has about one value for each group, and is a category or a serial number. */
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
    // Each of a sampled row's fellows was sampled with the probability `share`, so they are scaled
    // up.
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

    /** The bar is five standard errors, because many features are tried for many keys. */
    def isAboveChance: Boolean = zScore >= 5

    /** Whether it differs within groups at most a tenth as often as by chance. */
    def isConstant: Boolean = isAboveChance && pairs - equal <= 0.1 * pairs * (1 - chance)
  }
}

private object EntitySearch {
  private val ManyFeatures: Double = 256

  /** How many columns of each of the two sorts the search starts from. */
  private val Seeds: Int = 3

  /** With fewer values, a column is an ordinary category, and new rows will have the same ones. */
  private val MinEntities: Int = 20

  /** Through fewer values of a single number, the network can learn a curve. */
  private val MinEntitiesOfOneNumber: Int = 100

  /** An entity with up to this many rows is taken to be replaced by new ones. */
  private val FewRows: Double = 30

  /** The same limit where only an id tells the entities apart, as with the users of a shop. */
  private val FewRowsOfId: Double = 15

  /** The same limit where other columns give away an entity that explains half of the label. */
  private val FewRowsOfStrongLeak: Double = 100

  /** The factor by which an entity with an id is preferred. */
  private val IdBonus: Double = 1.25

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

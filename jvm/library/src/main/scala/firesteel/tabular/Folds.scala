package firesteel.tabular

import org.apache.spark.sql.catalyst.expressions.XXH64
import org.apache.spark.sql.functions._
import org.apache.spark.sql.{Column, Dataset}

import firesteel.tabular.statistics.{Buckets, TableColumn, TableSurvey, Vocabulary}

/**
 * Says which rows each member network of a table's ensemble validates on. A member trains on all
 * other rows. [[FoldChoice]] picks the kind of folds.
 *
 * @param fold each row's fold. Member n validates on fold n, and all members train on a fold that
 *   has no member. It may also be `Folds.HeldOut` or `Folds.Hidden`.
 * @param atRandom gives a fold to each row for which `fold` is null
 * @param isForward whether the first member validates on rows later than those that it trains on
 * @param validates whether there are any validation rows
 */
private[firesteel] final case class Folds(
    fold: Column,
    atRandom: Option[RandomFolds] = None,
    isForward: Boolean = false,
    validates: Boolean = true) {

  /**
   * A row's fold for the out-of-fold term scores of `text`, which `Vocabulary` explains, or -1 if
   * its label must not count. The rows of a group share a fold, and so do the latest rows.
   * Otherwise equal texts do.
   */
  def textFold(text: TableColumn): Column = {
    val key = coalesce(when(fold =!= Folds.Shared, fold), xxhash64(text.found.column))
    when(fold === Folds.HeldOut, -1).otherwise(pmod(key, lit(Vocabulary.FoldCount))).cast("int")
  }
}

/**
 * Deals rows into `count` folds by a hash of their index, whatever the partitions are.
 *
 * @param renumbered turns the number that a row has drawn into its fold
 */
private[firesteel] final class RandomFolds(
    count: Long,
    seed: Long,
    partitionStarts: Array[Long],
    renumbered: Long => Long = identity)
    extends Serializable {

  /** The folds of a partition's rows, in their order. */
  def of(partition: Int): Iterator[Long] = {
    // Adaptive execution may cut the rows anew. The folds are then no less random.
    val start =
      if (partition < partitionStarts.length) partitionStarts(partition) else partition.toLong << 32
    Iterator.iterate(start)(_ + 1).map(index =>
      renumbered(Math.floorMod(XXH64.hashLong(index, seed), count)))
  }
}

private[firesteel] object Folds {

  /** The fold of rows that no member trains on. The whole ensemble validates on them. */
  val HeldOut: Long = -1

  /** The fold of rows that the first member neither trains nor validates on. */
  val Hidden: Long = -2

  /** The fold of rows that every member trains on. */
  private val Shared: Long = Long.MaxValue

  /** However few members there are, each validates on at most an eighth of the rows. */
  private val LeastFolds: Long = 8

  /** With fewer validation rows the best epoch would be chosen by chance, so there are none. */
  private val LeastValidated: Int = 20

  /** The cap on the validation rows of a large table, which leaves the rest for training. */
  private val MostValidated: Double = 65536

  /** The share of the rows that forward folds validate on. */
  private val LatestShare: Double = 0.2

  /** Up to this many groups are dealt out in turn, because hashing could leave a fold empty. */
  private val FewGroups: Int = 512

  /** Folds that follow the user's `validationIndicatorCol`. */
  def flagged(isHeldOut: Column): Folds = Folds(when(isHeldOut, HeldOut).otherwise(Shared))

  /** Random folds, or none if the table is too small to validate on. */
  def random(survey: TableSurvey, members: Int, seed: Long): Folds = {
    val folds = count(survey.rows.toDouble, members)
    val random = new RandomFolds(folds, seed, survey.partitionStarts)
    if (survey.rows * members < LeastValidated * folds) Folds(lit(Shared), validates = false)
    else Folds(lit(null).cast("long"), Some(random))
  }

  /**
   * Folds that keep together the rows that agree in all columns of `key`. A row whose first such
   * column is null gets a random fold.
   *
   * @param leastGroups how many groups the table is known to have at least
   */
  def grouped(
      table: Dataset[_],
      key: Seq[Column],
      leastGroups: Double,
      survey: TableSurvey,
      members: Int,
      seed: Long): Folds = {
    val hash = when(key.head.isNotNull, xxhash64(key :+ lit(seed): _*))
    val groups = table.select(hash).na.drop().distinct().limit(FewGroups + 1)
    // The groups' hashes, unless the table is already known to have too many to list.
    val listed =
      if (leastGroups > FewGroups) None else Some(groups.collect().map(_.getLong(0)).sorted)
    require(
      listed.forall(_.length > 1),
      "The groupCol has fewer than two values, so no group can be held out. Unset it.")
    val (number, folds) = listed.filter(_.length <= FewGroups) match {
      case Some(all) => (array_position(lit(all), hash) - 1, LeastFolds.max(members.toLong))
      case None =>
        (hash, count(survey.rows.toDouble.min(leastGroups.max(FewGroups.toDouble)), members))
    }
    Folds(pmod(number, lit(folds)), Some(new RandomFolds(folds, seed, survey.partitionStarts)))
  }

  /**
   * Folds in which the first member validates on the latest fifth of the rows, and the others train
   * on all rows. With `groups`, it validates only on groups that it has not seen either.
   *
   * @param times the distribution of `time` in the whole table
   * @param calibration without groups, picks the earlier rows that calibrate quantiles
   */
  def forward(
      time: TableColumn,
      times: Buckets,
      groups: Option[Folds],
      calibration: Option[RandomFolds] = None): Folds = {
    require(
      times.varies,
      s"The timeCol '${time.found.name}' has one value in all rows, so none are the latest. Unset it.")
    val cut = times.quantile(1 - (MostValidated / times.total.toDouble).min(LatestShare))
    // If the cut is the last time itself, its rows must be the latest, or none would be.
    val isPast = if (cut < times.greatest) time.selected <= cut else time.selected < cut
    val isLatest = coalesce(!isPast && !isnan(time.selected), lit(false))
    val fold = groups.fold(when(isLatest, 0L)) { folds =>
      // A quarter of the groups play the part of new ones.
      val isNewGroup = folds.fold % 4 <=> 0
      when(isLatest && isNewGroup, 0L).when(isLatest || isNewGroup, Hidden)
    }
    if (groups.isEmpty && calibration.nonEmpty) Folds(fold, calibration, isForward = true)
    else Folds(fold.otherwise(Shared), isForward = true)
  }

  /** Hides a random eighth of the rows from the first member, so that they can calibrate quantiles. */
  def forCalibration(survey: TableSurvey, seed: Long): RandomFolds =
    new RandomFolds(
      LeastFolds,
      seed,
      survey.partitionStarts,
      drawn => if (drawn == 0) Hidden else Shared)

  /**
   * The number of folds for this many rows or groups. Together the members validate on a quarter of
   * them, but on at least 4,096 if there are that many.
   */
  private def count(rowsOrGroups: Double, members: Int): Long = {
    val validated = (rowsOrGroups / 4).max(rowsOrGroups.min(4096)).min(MostValidated)
    math.ceil(members * rowsOrGroups / validated).toLong.max(LeastFolds)
  }
}

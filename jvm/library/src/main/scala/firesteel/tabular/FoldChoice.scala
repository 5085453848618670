package firesteel.tabular

import org.apache.spark.sql.{Column, DataFrame}

import firesteel.Messages
import firesteel.data.ResolvedColumn
import firesteel.tabular.encoding.TableAnalysis
import firesteel.tabular.statistics.{
  Buckets,
  Entity,
  Feature,
  Histogram,
  NumberSurvey,
  TableColumn,
  TableSurvey
}

/**
 * Chooses a table's validation [[Folds]]: by the user's `groupCol` and `timeCol`, or else by the
 * entities or the drift that the analysis has found, or else at random.
 *
 * An entity is a thing with several rows, such as a customer. It returns if new rows are likely to
 * be of the same entities. Drift is a change of the label over time.
 *
 * @param members the number of networks in the ensemble
 * @param hasQuantiles whether folds that validate on the latest rows must also hold out earlier
 *   rows, to calibrate quantiles on
 * @param report logs a choice that the user did not ask for
 */
private[firesteel] final class FoldChoice(
    table: DataFrame,
    analysis: TableAnalysis,
    time: Option[TableColumn],
    members: Int,
    seed: Long,
    hasQuantiles: Boolean,
    report: String => Unit) {

  /** The folds of the ensemble that `history` reports. */
  def reported(group: Option[ResolvedColumn]): Folds = {
    val byGroup = group.map(found => grouped(Seq(found.column), leastGroups = 0))
    byTime(
      byGroup).orElse(byGroup).orElse(analysis.heldOutEntity.map(byEntity)).getOrElse(ungrouped)
  }

  /** The folds of a second ensemble for new entities, where the known ones are taken to return. */
  def besideReturning: Option[Folds] =
    analysis.returningEntity.map(entity => grouped(entity.columns, entity.count))

  /** The folds of an ensemble for the entities that training saw, or of a table without any. */
  def ungrouped: Folds =
    byTime(None)
      .orElse(analysis.driftingTime.map(byDrift))
      .getOrElse(Folds.random(analysis.survey, members, seed))

  /** The random choice of earlier rows that calibrate quantiles, if there are any quantiles. */
  private def calibration: Option[RandomFolds] =
    if (hasQuantiles) Some(Folds.forCalibration(analysis.survey, seed)) else None

  /** Folds that validate on the latest rows by the user's `timeCol`, if that is set. */
  private def byTime(groups: Option[Folds]): Option[Folds] =
    time.map(column => Folds.forward(column, timesIn(column), groups, calibration))

  /** Folds that keep together the rows of each entity that the analysis has found. */
  private def byEntity(entity: Entity): Folds = {
    val names = Messages.listed(entity.key.map(_.name).distinct)
    val rows = if (entity.links.isEmpty) s"rows that agree in $names"
    else s"rows that seem to be one entity at each $names"
    report(s"$rows have similar labels, so validation keeps them together. Set groupCol or " +
      "validationSplit to change that.")
    grouped(entity.columns, entity.count)
  }

  /** Folds that validate on the latest rows, by a time in which the label was found to drift. */
  private def byDrift(time: Feature): Folds = {
    report(
      s"the label drifts with '${time.name}', so validation uses the latest rows. Set timeCol or " +
        "validationSplit to change that.")
    Folds.forward(time.column, time.buckets.get, None, calibration)
  }

  private def grouped(key: Seq[Column], leastGroups: Double): Folds =
    Folds.grouped(table, key, leastGroups, analysis.survey, members, seed)

  /** The distribution of the `timeCol`. It may be no input, so it takes a pass of its own. */
  private def timesIn(time: TableColumn): Buckets = {
    val survey =
      TableSurvey.of(table, analysis.label, Seq(time)).columns.head.asInstanceOf[NumberSurvey]
    survey.buckets.headOption.getOrElse(new Histogram(1).buckets)
  }
}

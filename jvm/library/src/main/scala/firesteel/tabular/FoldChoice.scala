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

/** Chooses a table's folds: as the user's columns say, else as its rows depend on each other. */
private[firesteel] final class FoldChoice(
    table: DataFrame,
    analysis: TableAnalysis,
    time: Option[TableColumn],
    members: Int,
    seed: Long,
    report: String => Unit) {

  def folds(group: Option[ResolvedColumn]): Folds = {
    val byGroup = group.map(found => grouped(Seq(found.column), leastGroups = 0))
    byTime(byGroup).orElse(byGroup).orElse(analysis.entity.map(byEntity)).getOrElse(ungrouped)
  }

  /** For the ensemble that scores the entities which training saw. */
  def ungrouped: Folds =
    byTime(None)
      .orElse(analysis.time.map(byDrift))
      .getOrElse(Folds.random(analysis.survey, members, seed))

  private def byTime(groups: Option[Folds]): Option[Folds] =
    time.map(column => Folds.forward(column, timesIn(column), groups))

  private def byEntity(entity: Entity): Folds = {
    report(
      s"rows that agree in ${Messages.listed(entity.key.map(_.name).distinct)} have similar " +
        "labels, so validation keeps them together. Set groupCol or validationSplit to change that.")
    grouped(entity.key.map(_.selected), entity.count)
  }

  private def byDrift(time: Feature): Folds = {
    report(
      s"the label drifts with '${time.name}', so validation uses the latest rows. Set timeCol or " +
        "validationSplit to change that.")
    Folds.forward(time.column, time.buckets.get, None)
  }

  private def grouped(key: Seq[Column], leastGroups: Double): Folds =
    Folds.grouped(table, key, leastGroups, analysis.survey, members, seed)

  private def timesIn(time: TableColumn): Buckets = {
    val survey =
      TableSurvey.of(table, analysis.label, Seq(time)).columns.head.asInstanceOf[NumberSurvey]
    survey.buckets.headOption.getOrElse(new Histogram(1).buckets)
  }
}

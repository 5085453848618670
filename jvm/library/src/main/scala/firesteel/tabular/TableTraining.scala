package firesteel.tabular

import org.apache.spark.sql.DataFrame

import firesteel.data.{Example, Examples, ResolvedColumn}
import firesteel.nn.Precision
import firesteel.nn.io.NetworkWeights
import firesteel.tabular.encoding.TableEncoding
import firesteel.task.NetworkSpec
import firesteel.train.CachedRows

/**
 * The rows that a table's ensemble trains on, and the steps that make the trained one a model.
 *
 * @param members the network that trains, which gives each member's outputs
 * @param model the network that scores
 */
private[firesteel] final class TableTraining(
    table: DataFrame,
    layout: TableLayout,
    goal: Goal,
    folds: Folds,
    members: NetworkSpec,
    model: NetworkSpec,
    label: ResolvedColumn,
    weight: Option[ResolvedColumn],
    skip: Boolean) {
  val objective: EnsembleObjective = new EnsembleObjective(goal, layout.architecture.members, folds)

  /** The labels are in their own unit, which may be beyond a float's range. */
  private val examples: Examples = {
    val context = table.sparkSession.sparkContext
    val inputs = layout.encoding.sources(context, table.schema, model.plan.inputs, Precision.Double)
    new Examples(inputs, Some(objective.labels(label)), weight, skip)
  }

  lazy val rows: CachedRows.Rows = objective.rows(folds, table, examples)(prepared)

  def finished(trained: NetworkWeights): NetworkWeights = {
    val weights = new EnsembleWeights(members.graph, layout.architecture.members)
    val calibrated = goal match {
      case numbers: NumberGoal if numbers.quantilesEach > 0 && folds.validates =>
        val validation = rows.flatMap(_.toOption).filter(_.heldOut)
        val adjustments =
          Calibration.adjustments(validation, members, trained, objective, numbers, folds.isForward)
        weights.adjusted(trained, adjustments)
      case _ => trained
    }
    // The member that validated has not seen the latest rows.
    if (folds.isForward) weights.withoutFirstMember(calibrated) else calibrated
  }

  /** Gives an example the inputs of the network that trains, and the loss's target for its label. */
  private def prepared: Example => Example = {
    val names = model.plan.inputs.map(_.name)
    val positions = members.plan.inputs.map(input => names.indexOf(input.name)).toArray
    val (trend, wanted) = (names.indexOf(TableEncoding.TrendInput), goal)
    row => {
      val trendInput = if (trend < 0) Array.emptyDoubleArray else row.inputs(trend).toArray
      row.copy(positions.map(row.inputs(_)), row.target.map(wanted.targetOf(_, trendInput)))
    }
  }
}

package firesteel.tabular

import org.apache.spark.ml.linalg.Vectors
import org.apache.spark.sql.{Column, DataFrame}

import firesteel.data.{Example, Examples, ResolvedColumn}
import firesteel.nn.Precision
import firesteel.nn.io.NetworkWeights
import firesteel.nn.plan.FlatGraph
import firesteel.tabular.encoding.{Drift, TableEncoding}
import firesteel.tabular.statistics.TableColumn
import firesteel.task.NetworkSpec
import firesteel.train.{CachedRows, TrainingResult}

/**
 * A table to train on, with all that is the same for each ensemble of its model. A model has two
 * ensembles if it scores known and new entities, such as customers, separately.
 *
 * @param skipsInvalid whether invalid rows are skipped, and not refused
 * @param textFold gives the fold of a text column's term scores that a row must not read
 * @param timeInput where the trend input holds the time along which the label drifts, if it does
 */
private[firesteel] final case class TrainingTable(
    rows: DataFrame,
    label: ResolvedColumn,
    weight: Option[ResolvedColumn],
    skipsInvalid: Boolean,
    textFold: TableColumn => Column,
    timeInput: Option[Int])

/**
 * An ensemble after training and calibration.
 *
 * @param graph the network that scores with the solution's weights
 * @param drifts one for each target, or none if the model has no quantiles
 */
private[firesteel] final case class TrainedEnsemble(
    graph: FlatGraph,
    solution: TrainingResult,
    drifts: Seq[Option[Drift]]) {

  /** A sentence for the log with the validation metric of the best epoch, if there is one. */
  def validationNote: String = {
    val best = solution.epochs.filter(epoch => solution.bestEpoch.contains(epoch.number))
    best.flatMap(_.validation).map(scores =>
      f" Its validationMetric is ${scores.metric}%.4g.").mkString
  }
}

/**
 * Prepares the rows that one ensemble trains on, and turns its trained weights into a model's.
 *
 * An ensemble is a set of small networks, its members, that train side by side on different
 * [[Folds]]. The trend input holds the numbers along which a regressor extrapolates. Only the
 * network that scores has it, but training needs it to take the trend out of the labels.
 *
 * @param members the network that trains, which gives each member's outputs
 * @param model the network that scores, which gives their mean
 */
private[firesteel] final class TableTraining(
    table: TrainingTable,
    layout: TableLayout,
    goal: Goal,
    folds: Folds,
    members: NetworkSpec,
    model: NetworkSpec) {
  val objective: EnsembleObjective = new EnsembleObjective(goal, layout.architecture.members, folds)

  /** The rows are read as doubles, because labels in their own unit may be beyond a float's range. */
  private val examples: Examples = {
    val inputs = layout.encoding.sources(
      table.rows.sparkSession.sparkContext,
      table.rows.schema,
      model.plan.inputs,
      Precision.Double,
      textFold = table.textFold)
    new Examples(inputs, Some(objective.labels(table.label)), table.weight, table.skipsInvalid)
  }

  /** The examples to train and validate on. */
  lazy val rows: CachedRows.Rows =
    objective.rows(folds, table.rows, examples)(prepared(keepsTrendInput = false))

  /** The model's weights with calibrated quantiles, and the drift of each target that has one. */
  def finished(trained: NetworkWeights): (NetworkWeights, Seq[Option[Drift]]) = {
    val weights = new EnsembleWeights(members.graph, layout.architecture.members)
    val calibration = goal match {
      case numbers: NumberGoal if numbers.quantilesEach > 0 && folds.validates =>
        val all = objective.rows(folds, table.rows, examples)(prepared(keepsTrendInput = true))
        val heldOut = objective.unseen(all.flatMap(_.toOption))
        Some(Calibration.of(
          heldOut,
          members,
          trained,
          objective,
          numbers,
          folds.isForward,
          table.timeInput))
      case _ => None
    }
    val calibrated =
      calibration.fold(trained)(found => weights.adjusted(trained, found.adjustments))
    // With forward folds the first member has not seen the latest rows, so the model leaves it out.
    val learned = if (folds.isForward) weights.withoutFirstMember(calibrated) else calibrated
    learned -> calibration.toSeq.flatMap(_.drifts)
  }

  /** Gives an example the inputs of the network that trains, and the loss's target for its label. */
  private def prepared(keepsTrendInput: Boolean): Example => Example = {
    val names = model.plan.inputs.map(_.name)
    val positions = members.plan.inputs.map(input => names.indexOf(input.name)).toArray
    // The function travels to the executors, so it must not refer to this object.
    val (trend, taskGoal) = (names.indexOf(TableEncoding.TrendInput), goal)
    row => {
      val trendInput = if (trend < 0) Array.emptyDoubleArray else row.inputs(trend).toArray
      val inputs = positions.map(row.inputs(_))
      row.copy(
        if (keepsTrendInput) inputs :+ Vectors.dense(trendInput) else inputs,
        row.target.map(taskGoal.targetOf(_, trendInput)))
    }
  }
}

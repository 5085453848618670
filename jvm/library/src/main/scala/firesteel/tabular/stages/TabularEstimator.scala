package firesteel.ml

import org.apache.spark.ml.Estimator
import org.apache.spark.ml.param.ParamMap
import org.apache.spark.ml.util.{DefaultParamsWritable, MLWriter}
import org.apache.spark.sql.types.{StructField, StructType}
import org.apache.spark.sql.Dataset

import firesteel.data.Columns
import firesteel.nn.io.Learned

import firesteel.tabular._
import firesteel.tabular.encoding.{Encodings, Quantities, TableAnalysis, Target, Targets, Trends}
import firesteel.tabular.stages.{TabularColumns, TabularParams}
import firesteel.tabular.statistics.{ColumnKind, ColumnSurvey, TableColumn}
import firesteel.task.NetworkSpec


/** Trains an ensemble on a table's own columns, with settings that follow from its size. */
abstract class TabularEstimator[
    E <: TabularEstimator[E, M],
    M <: TabularModel[M]] private[firesteel] ()
    extends Estimator[M]
    with Solving[E]
    with TabularParams
    with TabularColumns[E]
    with DefaultParamsWritable {

  def setInputCols(value: Array[String]): E = withParam(inputCols, value)
  def setCategoricalCols(value: Array[String]): E = withParam(categoricalCols, value)
  def setTextCols(value: Array[String]): E = withParam(textCols, value)
  def setGroupCol(value: String): E = withParam(groupCol, value)
  def setTimeCol(value: String): E = withParam(timeCol, value)
  def setValidationSplit(value: String): E = withParam(validationSplit, value)
  def setLabelCol(value: String): E = withParam(labelCol, value)
  def setPredictionCol(value: String): E = withParam(predictionCol, value)
  def setEnsembleSize(value: Int): E = withParam(ensembleSize, value)

  override def copy(extra: ParamMap): E = copyAs[TabularEstimator[E, M]](extra).asStage
  override def write: MLWriter = paramWriter

  override def transformSchema(schema: StructType): StructType = {
    require(
      $(solver) == "adam",
      s"The step sizes for tables suit adam alone, but solver is ${$(solver)}. Leave it unset.")
    require(
      $(regParam) == 0,
      "The tabular stages have no L2 penalty. Set weightDecay, not regParam.")
    val label = labelIn(schema)
    require(
      (filled(groupCol) ++ filled(timeCol)).isEmpty ||
        (filled(validationIndicatorCol).isEmpty && $(validationSplit) == "auto"),
      "groupCol and timeCol choose the validation rows, and so do validationIndicatorCol and " +
        "validationSplit. Set one kind, and not both.")
    timeIn(schema)
    inputsIn(schema, asFormat2 = false)
    Columns.appended(schema, fieldsFor(label))
  }

  override def fit(dataset: Dataset[_]): M = {
    transformSchema(dataset.schema)
    val table = weighed(dataset)
    val label = labelIn(table.schema)
    val asFormat2 = resumesWithout(table.sparkSession, TabularEstimator.Reading._1)
    val (columns, survey) =
      surveyed(table, label, withoutFolds(inputsIn(table.schema, asFormat2), asFormat2), asFormat2)
    val choices = openChoices(table.schema, predictsSpread)
    val analysis = new TableAnalysis(label, columns, survey, choices, asFormat2, warn)
    val labelled =
      if (survey.rowsWithoutLabel > 0) table.filter(Targets.isPresent(label)) else table
    val encodings = new Encodings(labelled, analysis)
    val (target, trends) = targetOf(label, survey.label, analysis, encodings)
    val goal = goalOf(target)
    val timeInput = analysis.forecastTime.map(trends.features.indexOf(_)).filter(_ >= 0)

    val choice = new FoldChoice(labelled, analysis, timeIn(table.schema), $(ensembleSize), $(seed), predictsSpread && timeInput.nonEmpty, info)
    val folds = heldOut(table.schema).fold(choice.reported(groupIn(table.schema)))(Folds.flagged)
    val encoding = encodings.encoding(trends, goal.outputs, folds.textFold, warn)
    val secondFolds = encoding.entity.map(_ => choice.besideReturning.getOrElse(choice.ungrouped))
    // The member that validates on the latest rows is left out of the model.
    val isForward = (secondFolds.toSeq :+ folds).exists(_.isForward)
    val recipe = new Recipe(survey.rows, encoding, goal, $(ensembleSize).max(if (isForward) 2 else 1))
    val names = analysis.columns.map(_.found.name).distinct
    val layout = TableLayout(encoding, target, recipe.architecture, names)

    val complete: TabularEstimator[E, M] = copy(chosen(recipe).put(inputCols, names.toArray))
    val rows = TrainingTable(table, label.found, weightOf(table.schema), skips, folds.textFold, timeInput)
    def trained(by: TabularEstimator[E, M], part: TableLayout, split: Folds): TrainedEnsemble = {
      val trainer: TabularEstimator[E, M] = by.copy(by.factors(recipe, part, goal))
      trainer.train(rows, part, goal, split, asFormat2)
    }
    val ensemble = layout.branches.fold(trained(complete, layout, folds)) { case (known, fresh) =>
      val returns = analysis.entity.exists(_.returns)
      val first = trained(complete, if (returns) known else fresh, folds)
      val second = trained(
        complete.unreported(if (returns) "new-entities" else "known-entities"),
        if (returns) fresh else known,
        secondFolds.get)
      val (ofKnown, ofNew) = if (returns) (first, second) else (second, first)
      val (id, other) = (encoding.entity.get.name, if (returns) "new" else "known")
      info(s"a second ensemble scores the $other values of '$id'.${second.validationNote}")
      val learned = EntityRouting.joined(
        networkOf(layout, goal, averaged = true).graph,
        ofKnown.graph -> ofKnown.solution.learned,
        ofNew.graph -> ofNew.solution.learned)
      first.copy(solution = first.solution.copy(learned = learned), drifts = ofKnown.drifts)
    }

    val calibrated = target match {
      case numbers: Quantities if ensemble.drifts.nonEmpty => numbers.withDrifts(ensemble.drifts)
      case _ => target
    }
    val finished = layout.copy(encoding.forScoring, calibrated)
    val texts = analysis.columns.filter(_.kind == ColumnKind.Prose).map(_.found.name).toArray
    val fitted = complete
      .copyValues(model(finished, ensemble.solution.learned), ParamMap(textCols -> texts))
      .setParent(this)
    fitted.record(trainingRows(table), ensemble.solution)
    fitted
  }

  /** Whether the model gives probabilities or quantiles, and not only one number for each target. */
  private[ml] def predictsSpread: Boolean

  /** Describes the label, and finds its trends. */
  private[ml] def targetOf(
      label: TableColumn,
      survey: ColumnSurvey,
      analysis: TableAnalysis,
      encodings: Encodings): (Target, Trends)

  private[firesteel] def fieldsFor(label: TableColumn): Seq[StructField]
  private[firesteel] def model(layout: TableLayout, learned: Learned): M

  /** A copy for a second fit, which has no listeners and keeps its checkpoints in `folder`. */
  private def unreported(folder: String): TabularEstimator[E, M] = {
    val paths = filled(checkpointPath).map(path => checkpointPath -> s"$path/$folder")
    val other: TabularEstimator[E, M] = copy(ParamMap(paths.toSeq: _*))
    other.removeListeners()
    other
  }

  private def networkOf(layout: TableLayout, goal: Goal, averaged: Boolean): NetworkSpec =
    specOf(layout.module(goal.outputs, averaged), layout.shapes(averaged))

  /** The recipe's value for each param that the user has left to it. */
  private def chosen(recipe: Recipe): ParamMap = {
    val epochs = get(maxIter).getOrElse(recipe.epochs)
    val all = ParamMap(
      maxIter -> epochs,
      batchSize -> recipe.batchSize,
      patience -> recipe.patience(epochs),
      weightDecay -> recipe.weightDecay,
      numWorkers -> recipe.workers)
    ParamMap(all.toSeq.filterNot(pair => isSet(pair.param)): _*)
  }

  /** The user's factors multiply the recipe's. */
  private def factors(recipe: Recipe, layout: TableLayout, goal: Goal): ParamMap = {
    def product(own: Map[String, Double], users: Map[String, Double]): Map[String, Double] =
      own ++ users.map { case (name, factor) => name -> factor * own.getOrElse(name, 1.0) }
    val ensemble = layout.ensemble(goal.outputs, averaged = false)
    val decays = recipe.decayFactors(ensemble, layout.encoding, chosenStepSize * $(weightDecay))
    ParamMap(
      stepSizeFactors -> product(recipe.stepFactors(ensemble, layout.encoding), $(stepSizeFactors)),
      weightDecayFactors -> product(decays, $(weightDecayFactors)))
  }

  private def train(
      table: TrainingTable,
      layout: TableLayout,
      goal: Goal,
      folds: Folds,
      asFormat2: Boolean): TrainedEnsemble = {
    val members = networkOf(layout, goal, averaged = false)
    val whole = networkOf(layout, goal, averaged = true)
    val training = new TableTraining(table, layout, goal, folds, members, whole)
    val marks = if (asFormat2) Map.empty[String, String] else Map(TabularEstimator.Reading)
    val solution =
      run(
 table.rows.sparkSession,
        members,
        training.objective,
        folds.validates,
        members.precision,
        marks)(
        training.rows,
        _ => Recipe.initial(members, layout.encoding, goal, $(seed)))
    val (learned, drifts) = training.finished(solution.learned)
    TrainedEnsemble(whole.graph, solution.copy(learned = learned), drifts)
  }
}

private object TabularEstimator {

  /** A checkpoint without this setting resumes on its table as format 2 read it. */
  private val Reading: (String, String) = "tableReading" -> "3"
}

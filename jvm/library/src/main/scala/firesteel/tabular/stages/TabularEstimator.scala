package firesteel.ml

import org.apache.spark.ml.Estimator
import org.apache.spark.ml.param.ParamMap
import org.apache.spark.ml.util.{DefaultParamsWritable, MLWriter}
import org.apache.spark.sql.types.{StructField, StructType}
import org.apache.spark.sql.{DataFrame, Dataset}

import firesteel.data.{Columns, ResolvedColumn}
import firesteel.nn.io.NetworkWeights
import firesteel.nn.plan.FlatGraph
import firesteel.tabular._
import firesteel.tabular.encoding.{Encodings, TableAnalysis, Target, Targets}
import firesteel.tabular.stages.{TabularColumns, TabularParams}
import firesteel.tabular.statistics.{ColumnKind, ColumnSurvey, Feature, TableColumn}
import firesteel.task.NetworkSpec
import firesteel.train.TrainingResult

/** Trains an ensemble on a table's own columns, with settings that follow from its size. */
abstract class TabularEstimator[
    E <: TabularEstimator[E, M],
    M <: TabularModel[M]] private[firesteel] ()
    extends Estimator[M]
    with TrainingEstimator[E]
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
      (nonEmptyValue(groupCol) ++ nonEmptyValue(timeCol)).isEmpty ||
        (nonEmptyValue(validationIndicatorCol).isEmpty && $(validationSplit) == "auto"),
      "groupCol and timeCol choose the validation rows, and so do validationIndicatorCol and " +
        "validationSplit. Set one kind, and not both.")
    timeIn(schema)
    inputsIn(schema, asFormat2 = false)
    Columns.appended(schema, fieldsFor(label))
  }

  override def fit(dataset: Dataset[_]): M = {
    transformSchema(dataset.schema)
    val table = withoutZeroWeights(dataset)
    val label = labelIn(table.schema)
    val asFormat2 = resumesWithout(table.sparkSession, TabularEstimator.Reading._1)
    val (columns, survey) =
      surveyed(table, label, withoutFolds(inputsIn(table.schema, asFormat2), asFormat2), asFormat2)
    val analysis =
      new TableAnalysis(label, columns, survey, openChoices(table.schema), asFormat2, warn)
    val (target, trended) = targetOf(label, survey.label, analysis)
    val goal = goalOf(target)
    val labelled =
      if (survey.rowsWithoutLabel > 0) table.filter(Targets.isPresent(label)) else table
    val choice =
      new FoldChoice(labelled, analysis, timeIn(table.schema), $(ensembleSize), $(seed), info)
    val folds = validationFlag(table.schema).fold(choice.folds(groupIn(table.schema)))(Folds.flagged)
    val encoding = Encodings.of(labelled, analysis, trended, goal.outputs, warn)
    val ofKnown = encoding.entity.map(_ => choice.ungrouped)
    // The member that validates on the latest rows is left out of the model.
    val members = $(ensembleSize).max(if ((ofKnown.toSeq :+ folds).exists(_.isForward)) 2 else 1)
    val recipe = new Recipe(survey.rows, encoding, goal, members)
    val names = analysis.columns.map(_.found.name).distinct
    val layout = TableLayout(encoding, target, recipe.architecture, names)

    val complete: TabularEstimator[E, M] = copy(chosen(recipe).put(inputCols, names.toArray))
    def solved(by: TabularEstimator[E, M], part: TableLayout, split: Folds): TrainingResult = {
      val trainer: TabularEstimator[E, M] = by.copy(by.factors(recipe, part, goal))
      trainer.solve(table, label.found, part, goal, split, asFormat2)
    }
    val solution = layout.branches.fold(solved(complete, layout, folds)) { case (known, fresh) =>
      val reported = solved(complete, fresh, folds)
      val second = solved(complete.unreported, known, ofKnown.get)
      def graphOf(part: TableLayout): FlatGraph = networkOf(part, goal, averaged = true).graph
      reported.copy(learned = EntityRouting.joined(
        graphOf(layout),
        graphOf(known) -> second.learned,
        graphOf(fresh) -> reported.learned))
    }
    val texts = analysis.columns.filter(_.kind == ColumnKind.Prose).map(_.found.name).toArray
    val fitted = complete
      .copyValues(model(layout, solution.learned), ParamMap(textCols -> texts))
      .setParent(this)
    fitted.record(trainingRows(table), solution)
    fitted
  }

  /** With the numbers that its trends follow. */
  private[firesteel] def targetOf(
      label: TableColumn,
      survey: ColumnSurvey,
      analysis: TableAnalysis): (Target, Seq[Feature])

  private[firesteel] def fieldsFor(label: TableColumn): Seq[StructField]
  private[firesteel] def model(layout: TableLayout, learned: NetworkWeights): M

  /** For a second fit, which has no listeners and keeps its checkpoints apart. */
  private def unreported: TabularEstimator[E, M] = {
    val paths = nonEmptyValue(checkpointPath).map(path => checkpointPath -> s"$path/known-entities")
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

  private def solve(
      table: DataFrame,
      label: ResolvedColumn,
      layout: TableLayout,
      goal: Goal,
      folds: Folds,
      asFormat2: Boolean): TrainingResult = {
    val members = networkOf(layout, goal, averaged = false)
    val whole = networkOf(layout, goal, averaged = true)
    val weight = weightOf(table.schema)
    val training =
      new TableTraining(table, layout, goal, folds, members, whole, label, weight, skips)
    val marks = if (asFormat2) Map.empty[String, String] else Map(TabularEstimator.Reading)
    val solution =
      run(
        table.sparkSession,
        members,
        training.objective,
        folds.validates,
        members.precision,
        marks)(
        training.rows,
        _ => Recipe.initial(members, layout.encoding, goal, $(seed)))
    solution.copy(learned = training.finished(solution.learned))
  }
}

private object TabularEstimator {

  /** A checkpoint without this setting resumes on its table as format 2 read it. */
  private val Reading: (String, String) = "tableReading" -> "3"
}

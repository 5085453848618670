package firesteel.ml

import org.apache.spark.ml.Estimator
import org.apache.spark.ml.param.ParamMap
import org.apache.spark.ml.util.{DefaultParamsWritable, MLWriter}
import org.apache.spark.sql.types.{StructField, StructType}
import org.apache.spark.sql.Dataset

import firesteel.data.Columns
import firesteel.nn.io.NetworkWeights

import firesteel.tabular._
import firesteel.tabular.encoding.{Encodings, Quantities, TableAnalysis, Target, Targets, Trends}
import firesteel.tabular.stages.{TabularColumns, TabularParams}
import firesteel.tabular.statistics.{ColumnKind, ColumnSurvey, TableColumn}
import firesteel.task.NetworkSpec

/**
 * The base of [[TabularClassifier]] and [[TabularRegressor]]. Its `fit` surveys the table, chooses
 * the validation folds and each column's encoding, and trains an ensemble of small networks with
 * settings that follow from the table's size.
 *
 * If a column names entities, which are things with several rows such as customers, it trains two
 * ensembles: one for the entities that training saw, and one for new ones.
 */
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
    // A checkpoint of an older release resumes only if the table is read as it was then.
    val asFormat2 = resumesWithout(table.sparkSession, TabularEstimator.Reading._1)
    val (columns, survey) =
      surveyed(table, label, withoutFolds(inputsIn(table.schema, asFormat2), asFormat2), asFormat2)
    val choices = openChoices(table.schema)
    val analysis = new TableAnalysis(table, label, columns, survey, choices, asFormat2, warn)
    // Next come the label's description and trends, and then the folds.
    val labelled =
      if (survey.rowsWithoutLabel > 0) table.filter(Targets.isPresent(label)) else table
    val encodings = new Encodings(labelled, analysis)
    val (target, trends) = targetOf(label, survey.label, analysis, encodings)
    val goal = goalOf(target)
    val timeInput = analysis.forecastTime.map(trends.features.indexOf(_)).filter(_ >= 0)

    val choice = new FoldChoice(
      labelled,
      analysis,
      timeIn(table.schema),
      $(ensembleSize),
      $(seed),
      predictsSpread && timeInput.nonEmpty,
      info)
    val folds =
      validationFlag(table.schema).fold(choice.reported(groupIn(table.schema)))(Folds.flagged)
    // The encoding comes after the folds, because a text's term scores are counted by fold.
    val encoding = encodings.encoding(trends, folds.textFold, warn)
    val secondFolds = encoding.entity.map(_ => choice.besideReturning.getOrElse(choice.ungrouped))
    // The member that validates on the latest rows is left out of the model.
    val isForward = (secondFolds.toSeq :+ folds).exists(_.isForward)
    val settings =
      new Hyperparameters(survey.rows, encoding, goal, $(ensembleSize).max(if (isForward) 2 else 1))
    val names = analysis.columns.map(_.found.name).distinct
    val layout = TableLayout(encoding, target, settings.architecture, names)

    // Training runs on a copy whose params are all filled in, and the model takes them from it.
    val complete: TabularEstimator[E, M] =
      copy(defaultParams(settings).put(inputCols, names.toArray))
    val rows =
      TrainingTable(table, label.found, weightOf(table.schema), skips, folds.textFold, timeInput)
    def trained(by: TabularEstimator[E, M], part: TableLayout, split: Folds): TrainedEnsemble = {
      val trainer: TabularEstimator[E, M] = by.copy(by.factors(settings, part, goal))
      trainer.train(rows, part, goal, split, asFormat2)
    }
    val ensemble = secondFolds.fold(trained(complete, layout, folds)) { otherFolds =>
      val hasManyRows = analysis.returningEntity.exists(_.returns)
      val epochs =
        if (hasManyRows) settings.epochsForNewEntities(complete.getMaxIter) else complete.getMaxIter
      trainedForEntities(layout, goal, knownFirst = analysis.returningEntity.nonEmpty)(
        first = trained(complete, _, folds),
        second = (part, folder) => trained(complete.unreported(folder, epochs), part, otherFolds))
    }

    // The model's layout gains the drifts from calibration, and drops what only training reads.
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

  /**
   * Trains one ensemble for known entities and one for new ones, and joins them. The history is
   * that of the `first`. The `second` is also given the name of a folder for its checkpoints.
   */
  private def trainedForEntities(layout: TableLayout, goal: Goal, knownFirst: Boolean)(
      first: TableLayout => TrainedEnsemble,
      second: (TableLayout, String) => TrainedEnsemble): TrainedEnsemble = {
    val (forKnown, forNew) = layout.branches.get
    val (id, others) = (layout.encoding.entity.get.name, if (knownFirst) "new" else "known")
    val reported = first(if (knownFirst) forKnown else forNew)
    val other = second(if (knownFirst) forNew else forKnown, s"$others-entities")
    info(s"a second ensemble scores the $others values of '$id'.${other.validationNote}")
    val (ofKnown, ofNew) = if (knownFirst) (reported, other) else (other, reported)
    val graph = networkOf(layout, goal, averaged = true).graph
    val learned = EntityRouting.joined(
      graph,
      ofKnown.graph -> ofKnown.solution.learned,
      ofNew.graph -> ofNew.solution.learned)
    TrainedEnsemble(graph, reported.solution.copy(learned = learned), ofKnown.drifts)
  }

  /** Whether the model gives probabilities or quantiles, and not only one number for each target. */
  private[ml] def predictsSpread: Boolean

  /** Describes the label, and finds its trends. */
  private[ml] def targetOf(
      label: TableColumn,
      survey: ColumnSurvey,
      analysis: TableAnalysis,
      encodings: Encodings): (Target, Trends)

  /** The columns that the model will add to a table with this label. */
  private[firesteel] def fieldsFor(label: TableColumn): Seq[StructField]

  /** Builds the model, still without params. */
  private[firesteel] def model(layout: TableLayout, learned: NetworkWeights): M

  /**
   * A copy for a second fit of these `epochs`, which has no listeners and keeps its checkpoints in
   * `folder`.
   */
  private def unreported(folder: String, epochs: Int): TabularEstimator[E, M] = {
    val paths = nonEmptyValue(checkpointPath).map(path => checkpointPath -> s"$path/$folder")
    val other: TabularEstimator[E, M] = copy(ParamMap(paths.toSeq: _*).put(maxIter, epochs))
    other.removeListeners()
    other
  }

  /** The network that scores or, unless it is `averaged`, the one that trains. */
  private def networkOf(layout: TableLayout, goal: Goal, averaged: Boolean): NetworkSpec =
    specOf(layout.module(goal.outputs, averaged), layout.shapes(averaged))

  /** The default for each of these params that the user has not set. */
  private def defaultParams(settings: Hyperparameters): ParamMap = {
    val epochs = get(maxIter).getOrElse(settings.epochs)
    val all = ParamMap(
      maxIter -> epochs,
      batchSize -> settings.batchSize,
      patience -> settings.patience(epochs),
      weightDecay -> settings.weightDecay,
      numWorkers -> settings.workers)
    ParamMap(all.toSeq.filterNot(pair => isSet(pair.param)): _*)
  }

  /** The factors of each parameter's step size and decay. The user's factors multiply the defaults. */
  private def factors(settings: Hyperparameters, layout: TableLayout, goal: Goal): ParamMap = {
    def product(defaults: Map[String, Double], users: Map[String, Double]): Map[String, Double] =
      defaults ++ users.map { case (name, factor) =>
        name -> factor * defaults.getOrElse(name, 1.0)
      }
    val ensemble = layout.ensemble(goal.outputs, averaged = false)
    val decays = settings.decayFactors(ensemble, layout.encoding, chosenStepSize * $(weightDecay))
    ParamMap(
      stepSizeFactors -> product(
        settings.stepFactors(ensemble, layout.encoding),
        $(stepSizeFactors)),
      weightDecayFactors -> product(decays, $(weightDecayFactors)))
  }

  /** Trains and calibrates one ensemble. */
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
        marks)(
        training.rows,
        _ => Hyperparameters.initial(members, layout.encoding, goal, $(seed)))
    val (learned, drifts) = training.finished(solution.learned)
    TrainedEnsemble(whole.graph, solution.copy(learned = learned), drifts)
  }
}

private object TabularEstimator {

  /**
   * A setting that checkpoints hold. One without it is of format 2, and its fit resumes with the
   * table read as that release read it.
   */
  private val Reading: (String, String) = "tableReading" -> "3"
}

package firesteel.ml

import org.apache.spark.ml.Estimator
import org.apache.spark.ml.param.ParamMap
import org.apache.spark.ml.util.{DefaultParamsWritable, MLWriter}
import org.apache.spark.sql.functions.lit
import org.apache.spark.sql.types.{StructField, StructType}
import org.apache.spark.sql.{DataFrame, Dataset}
import org.slf4j.LoggerFactory

import firesteel.data.{Columns, Examples, ResolvedColumn}
import firesteel.nn.Learned
import firesteel.tabular._
import firesteel.train.Solution

/** Trains an ensemble on a table's own columns, with settings that follow from its size. */
abstract class TabularEstimator[E <: TabularEstimator[E, M], M <: TabularModel[M]] private[ml] ()
    extends Estimator[M]
    with Solving[E]
    with TabularParams
    with DefaultParamsWritable {

  def setInputCols(value: Array[String]): E = withParam(inputCols, value)
  def setCategoricalCols(value: Array[String]): E = withParam(categoricalCols, value)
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
    inputsIn(schema)
    Columns.appended(schema, fieldsFor(label))
  }

  override def fit(dataset: Dataset[_]): M = {
    transformSchema(dataset.schema)
    val table = weighed(dataset)
    val label = labelIn(table.schema)
    val columns = inputsIn(table.schema)
    val survey = surveyed(table, label, columns)
    val target = targetOf(label, survey.label)
    val goal = goalOf(target)
    val labelled =
      if (survey.rowsWithoutLabel > 0) table.filter(Targets.isPresent(label)) else table
    val encoding = Encodings.of(labelled, columns, survey, warn)
    val recipe = new Recipe(survey.rows, encoding, goal, $(ensembleSize))
    val names = columns.map(_.found.name)
    val layout = TableLayout(encoding, target, recipe.architecture, names)

    val complete: TabularEstimator[E, M] = copy(chosen(recipe).put(inputCols, names.toArray))
    val trainer: TabularEstimator[E, M] = complete.copy(complete.factors(recipe, layout, goal))
    val solution = trainer.solve(table, label.found, layout, goal, recipe)
    val fitted = complete.copyValues(model(layout, solution.learned)).setParent(this)
    fitted.record(trainingRows(table), solution)
    fitted
  }

  /** It refuses a type that this estimator cannot predict. */
  private[ml] def labelOf(found: ResolvedColumn): TableColumn
  private[ml] def targetOf(label: TableColumn, survey: ColumnSurvey): Target
  private[ml] def fieldsFor(label: TableColumn): Seq[StructField]
  private[ml] def model(layout: TableLayout, learned: Learned): M

  private def labelIn(schema: StructType): TableColumn =
    labelOf(Columns.find(schema, $(labelCol), "labelCol"))

  private def inputsIn(schema: StructType): IndexedSeq[TableColumn] = {
    heldOut(schema)
    val indicator = filled(validationIndicatorCol).flatMap(Columns.search(schema, _))
    val label = labelIn(schema).found
    val others = Seq(label) ++ weightOf(schema) ++ indicator
    InputChoice(schema, get(inputCols).map(_.toSeq), $(categoricalCols).toSeq, label, others)
  }

  private def surveyed(
      table: DataFrame,
      label: TableColumn,
      columns: Seq[TableColumn]): TableSurvey = {
    val survey = TableSurvey.of(table, label, columns)
    require(skips || survey.rowsWithoutLabel == 0, Target.missing(label.found.name))
    require(
      survey.rows > 0,
      s"The table has no rows with a label in '${label.found.name}'. Check the source and its " +
        "filters, and that some weight is above 0.")
    val declared = $(categoricalCols).map(Columns.find(table.schema, _, "categoricalCols").name)
    NumbersAsText.check(label, columns, survey.columns, declared.toSet, warn)
    survey
  }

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
    val decays = recipe.decayFactors(ensemble, chosenStepSize * $(weightDecay))
    ParamMap(
      stepSizeFactors -> product(recipe.stepFactors(ensemble), $(stepSizeFactors)),
      weightDecayFactors -> product(decays, $(weightDecayFactors)))
  }

  private def solve(
      table: DataFrame,
      label: ResolvedColumn,
      layout: TableLayout,
      goal: Goal,
      recipe: Recipe): Solution = {
    val session = table.sparkSession
    val network = specOf(layout.module(goal.outputs, averaged = false), layout.shapes)
    val objective = new EnsembleObjective(goal, $(ensembleSize))
    val inputs =
      layout.encoding.sources(session.sparkContext, table.schema, network.plan, network.precision)
    val examples =
      new Examples(inputs, Some(objective.labels(label)), weightOf(table.schema), skips)
    val flag = heldOut(table.schema)
    def rows = recipe.folds match {
      case Some(folds) if flag.isEmpty => objective.rowsInFolds(folds, $(seed), table, examples)
      case _ => objective.rowsBy(flag.getOrElse(lit(false)), table, examples)
    }
    val validates = flag.nonEmpty || recipe.folds.nonEmpty
    run(session, network, objective, validates, network.precision)(
      rows,
      _ => Recipe.initial(network, goal, $(seed)))
  }

  private def warn(message: String): Unit =
    LoggerFactory.getLogger("firesteel.ml").warn(s"$uid: $message")
}

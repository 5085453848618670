package firesteel.tabular.stages

import org.apache.spark.sql.DataFrame
import org.apache.spark.sql.functions.lit
import org.apache.spark.sql.types.StructType
import org.slf4j.LoggerFactory

import firesteel.Messages
import firesteel.data.{Columns, ResolvedColumn}
import firesteel.ml.TrainingEstimator
import firesteel.tabular.encoding.{OpenChoices, Target}
import firesteel.tabular.statistics.{ColumnKind, DigitDates, InputChoice, TableColumn, TableSurvey}

/**
 * Finds the columns that a tabular estimator's params name, and surveys them. A survey is the first
 * pass over the table, which gathers each column's statistics.
 *
 * `asFormat2` is true if the fit resumes a checkpoint of the older format 2. The columns must then
 * be chosen as the release that wrote it chose them.
 */
private[firesteel] trait TabularColumns[E] extends TrainingEstimator[E] with TabularParams {

  /** Decides how the label is read, and refuses a type that this estimator cannot predict. */
  private[firesteel] def labelOf(found: ResolvedColumn): TableColumn

  // Each of the next methods finds the columns of a param in the `schema`, and checks their types.
  private[firesteel] final def labelIn(schema: StructType): TableColumn =
    labelOf(Columns.find(schema, $(labelCol), "labelCol"))

  private[firesteel] final def groupIn(schema: StructType): Option[ResolvedColumn] =
    nonEmptyValue(groupCol).map(Columns.find(schema, _, "groupCol"))

  private[firesteel] final def timeIn(schema: StructType): Option[TableColumn] =
    nonEmptyValue(timeCol).map { name =>
      val found = Columns.find(schema, name, "timeCol")
      val isOrdered = found.isNumeric || ColumnKind.isTime(found.dataType)
      found.expect(isOrdered, "date, timestamp or number", "It is the timeCol. Cast it.")
      TableColumn(found, ColumnKind.of(found, isCategorical = false))
    }

  private[firesteel] final def inputsIn(
      schema: StructType,
      asFormat2: Boolean): IndexedSeq[TableColumn] = {
    validationFlag(schema) // This refuses an indicator that is missing or not boolean.
    // The label, the weight, the indicator and a group that is not declared a category are no
    // inputs.
    val indicator = nonEmptyValue(validationIndicatorCol).flatMap(Columns.search(schema, _))
    val label = labelIn(schema).found
    val categorical = categoricalIn(schema)
    val group = groupIn(schema).filterNot(found => categorical(found.path))
    InputChoice(
      schema,
      get(inputCols).map(_.toSeq),
      $(categoricalCols).toSeq,
      get(textCols).toSeq.flatMap(_.toSeq),
      label,
      others = Seq(label) ++ weightOf(schema) ++ indicator ++ group,
      readsMetadata = !asFormat2)
  }

  /** The paths of the columns in `categoricalCols`. */
  private def categoricalIn(schema: StructType): Set[Seq[String]] =
    $(categoricalCols).flatMap(Columns.search(schema, _)).map(_.path).toSet

  /** Leaves out a cross-validation's fold column, unless the user has named the inputs. */
  private[firesteel] final def withoutFolds(
      columns: IndexedSeq[TableColumn],
      asFormat2: Boolean): IndexedSeq[TableColumn] = {
    val (folds, others) = columns.partition(InputChoice.isFoldColumn)
    if (folds.isEmpty || others.isEmpty || isSet(inputCols) || asFormat2) columns
    else {
      warn(
        s"${Messages.listed(folds.map(_.found.name))} numbers the folds of a cross-validation, " +
          "and is left out. To learn from it, name it in inputCols.")
      others
    }
  }

  /**
   * Makes the first pass over the table. If some numbers turn out to be dates, it surveys again
   * with them as dates.
   */
  private[firesteel] final def surveyed(
      table: DataFrame,
      label: TableColumn,
      columns: IndexedSeq[TableColumn],
      asFormat2: Boolean): (IndexedSeq[TableColumn], TableSurvey) = {
    val heldOut = validationFlag(table.schema).getOrElse(lit(false))
    val survey = TableSurvey.of(table, label, columns, heldOut, groupIn(table.schema).map(_.column))
    require(skips || survey.rowsWithoutLabel == 0, Target.missing(label.found.name))
    require(
      survey.rows > 0,
      s"The table has no rows with a label in '${label.found.name}'. Check the source and its " +
        "filters, and that some weight is above 0.")
    val dated = columns.zip(survey.columns).map((DigitDates.recognised _).tupled)
    if (asFormat2 || dated == columns) (columns, survey)
    else surveyed(table, label, dated, asFormat2)
  }

  /** The decisions that the user's params leave to the fit. */
  private[firesteel] final def openChoices(schema: StructType): OpenChoices = OpenChoices(
    inputs = !isSet(inputCols),
    texts = !isSet(textCols),
    split = $(validationSplit) == "auto" &&
      Seq(validationIndicatorCol, groupCol, timeCol).forall(nonEmptyValue(_).isEmpty),
    categoricalIn(schema),
    groupIn(schema).map(_.path),
    timeIn(schema).map(_.found.path))

  private[firesteel] final def info(message: String): Unit =
    LoggerFactory.getLogger("firesteel.ml").info(s"$uid: $message")

  private[firesteel] final def warn(message: String): Unit =
    LoggerFactory.getLogger("firesteel.ml").warn(s"$uid: $message")
}

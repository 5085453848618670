package firesteel.tabular.encoding

import org.apache.spark.ml.functions.vector_to_array
import org.apache.spark.ml.linalg.SQLDataTypes.VectorType
import org.apache.spark.sql.Column
import org.apache.spark.sql.functions.{abs, coalesce, forall, lit, when}
import org.apache.spark.sql.types._

import firesteel.Messages
import firesteel.data.{ResolvedColumn, Source}
import firesteel.tabular.statistics.{
  Buckets,
  CategoryKind,
  ClassSurvey,
  ColumnKind,
  ColumnSurvey,
  NumbersReader,
  NumberSurvey,
  Spelling,
  TableColumn
}

/** Builds the [[Target]] of a label column, and refuses a label from which nothing can be learned. */
private[firesteel] object Targets {

  /** Decides how a classifier's label is read, and refuses a type that cannot hold classes. */
  def ofClassifier(label: ResolvedColumn): TableColumn = {
    val kind = label.dataType match {
      case _: StringType => Some(ColumnKind.Text)
      case BooleanType => Some(ColumnKind.Flag)
      case _: NumericType | NullType => Some(ColumnKind.Code)
      case ArrayType(BooleanType, _) => Some(ColumnKind.NumberList)
      case _ => Source.numbers(label).map(_ => ColumnKind.NumberList)
    }
    val fix = "It is the labelCol. For several labels, give each row a 0 or a 1 for every label."
    label.expect(kind.nonEmpty, "string, boolean, number, or array of 0 and 1", fix)
    TableColumn(label, kind.get)
  }

  /** Decides how a regressor's label is read, and refuses a type that holds no numbers. */
  def ofRegressor(label: ResolvedColumn): TableColumn = {
    val isList = Source.numbers(label).nonEmpty
    val fix =
      if (!label.dataType.isInstanceOf[StringType]) "It is the labelCol. Cast it."
      else s"It is the labelCol. ${NumbersAsText.fix(label)} For classes, use TabularClassifier."
    val suits = isList || label.isNumeric || label.dataType == NullType
    label.expect(suits, s"numeric, ${Source.Numbers}", fix)
    TableColumn(label, if (isList) ColumnKind.NumberList else ColumnKind.Number)
  }

  /** Whether a row has a complete label. It must agree with how `TableSurvey` decides that. */
  def isPresent(label: TableColumn): Column = {
    def isFinite(number: Column): Column =
      coalesce(abs(number) < Double.PositiveInfinity, lit(false))
    val values = label.selected
    label.kind match {
      case _: CategoryKind => values.isNotNull
      case ColumnKind.Number => isFinite(values)
      case _ if label.found.dataType == VectorType =>
        when(values.isNotNull, forall(vector_to_array(values), isFinite(_)))
      case _ => forall(values, isFinite(_))
    }
  }

  /** Describes a classifier's label: one class for each row, or a list of 0s and 1s. */
  def classes(label: TableColumn, survey: ColumnSurvey): ClassTarget = survey match {
    case counted: ClassSurvey => oneOf(label, counted)
    case _ =>
      val all = listed(label, survey)
      for (flag <- all; value <- flag.lows ++ flag.highs) {
        require(
          value == 0 || value == 1,
          s"The labelCol '${label.found.name}' has the value $value in a list. Give each row a 0 " +
            "or a 1 for every label, not a list of classes.")
      }
      Flags(label.found.dataType, all.map(_.mean))
  }

  /**
   * Describes a regressor's label.
   *
   * @param warps whether medians and other quantiles are learned as warped scores
   */
  def quantities(
      label: TableColumn,
      survey: ColumnSurvey,
      levels: Seq[Double],
      predictsMedian: Boolean,
      warps: Boolean,
      trends: Trends): Quantities = {
    val each = listed(label, survey).zipWithIndex.map { case (all, at) =>
      require(
        all.least.abs.max(all.greatest.abs) < NumbersReader.Largest,
        s"The labelCol '${label.found.name}' reaches ${NumbersReader.Largest}. Scale it down.")
      val detrended = trends.detrended.lift(at).flatten.getOrElse(all)
      // A perfect line leaves only rounding error, which must not be scaled up.
      val deviation = detrended.deviation.max(1e-3 * all.deviation)
      val needsWarp = warps && (predictsMedian || levels.nonEmpty)
      val leastRange = if (detrended eq all) 0 else 1e-3 * (all.quantile(0.75) - all.quantile(0.25))
      Quantity(
        detrended.mean,
        if (deviation > 0) deviation else 1.0,
        all.least,
        all.greatest,
        if (needsWarp) Some(Warp.of(detrended, leastRange)) else None,
        trends.each.lift(at).getOrElse(Trend.Flat))
    }
    Quantities(label.kind.isList, each, levels, isPointWarped = warps && predictsMedian)
  }

  /** Describes a label with one class for each row, and refuses classes that look like mistakes. */
  private def oneOf(label: TableColumn, survey: ClassSurvey): Classes = {
    val column = label.found.name
    require(
      !survey.hasTooMany,
      s"The labelCol '$column' has more than ${ClassSurvey.MaxClasses} classes. Merge the rare " +
        "ones or, if it is a quantity, use TabularRegressor.")
    val counts = survey.counts
    require(
      counts.size > 1,
      s"The labelCol '$column' has only the class '${counts.head._1}'. A classifier needs rows " +
        "of two or more. Check the source and its filters.")
    val kind = label.kind.asInstanceOf[CategoryKind]
    if (kind == ColumnKind.Text) checkSpellings(column, counts.keys.toVector.sorted)
    if (kind == ColumnKind.Code) checkWhole(column, counts.keys.toVector.sorted)
    // More than 20 numbers, with under two rows for each, are most likely measurements.
    val areNumbers = counts.keys.forall(_.trim.matches("""[-+]?[\d.]+([eE][-+]?\d+)?"""))
    require(
      !areNumbers || counts.size <= 20 || 2 * counts.size <= counts.values.sum,
      s"The labelCol '$column' has ${counts.size} different numbers in ${counts.values.sum} rows, " +
        "so it is likely a quantity. Use a regressor, or give each class more rows.")
    val names =
      if (kind != ColumnKind.Code) counts.keys.toVector.sorted
      else counts.keys.toVector.sorted.sortWith(_.toDouble < _.toDouble)
    val rows = counts.values.sum.toDouble
    val shares = names.map(counts(_).toDouble / rows)
    Classes(kind, label.found.dataType, names, shares, predictsNumbers = kind == ColumnKind.Code)
  }

  /**
   * Refuses one class in several spellings, and a class that looks like a missing value. Single
   * letters that differ only in case are different classes.
   */
  private def checkSpellings(column: String, names: Seq[String]): Unit = {
    val alike = names.groupBy(Spelling.normalised).values.toSeq.sortBy(_.head)
      .filter(spellings => spellings.length > 1 && spellings.exists(_.length != 1))
    val placeholders = names.filter(Spelling.isPlaceholder)
    val ofSpellings = alike.take(5).map { spellings =>
      s"It spells one class as ${Messages.listed(spellings)}."
    } ++ alike.take(1).map(_ => "Give each class one spelling, as lower(trim(…)) does.")
    val ofMissing = placeholders.take(1).map { _ =>
      s"It has ${Messages.listed(placeholders)}, which is likely a missing value. Drop those " +
        "rows or, if it is a class, rename it."
    }
    require(
      alike.isEmpty && placeholders.isEmpty,
      s"The labelCol '$column' has doubtful classes. ${(ofSpellings ++ ofMissing).mkString(" ")}")
  }

  /** Refuses numeric classes that have fractions. */
  private def checkWhole(column: String, names: Seq[String]): Unit =
    for (name <- names.find(!_.matches("""-?\d+"""))) {
      throw new IllegalArgumentException(
        s"The labelCol '$column' has the value $name, but numeric classes must be whole numbers. " +
          "If it is a quantity, use a regressor. If its values are classes, cast it to string.")
    }

  /** The distribution of each number in the label. It refuses lists of different lengths. */
  private def listed(label: TableColumn, survey: ColumnSurvey): IndexedSeq[Buckets] = {
    val numbers = survey.asInstanceOf[NumberSurvey]
    require(
      numbers.hasOneSize && numbers.size > 0,
      s"The labelCol '${label.found.name}' has from ${numbers.leastSize} to ${numbers.size} " +
        "values in a row. Give each row one for every label or target.")
    numbers.buckets
  }
}

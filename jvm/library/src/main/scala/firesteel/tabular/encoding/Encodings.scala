package firesteel.tabular.encoding

import org.apache.spark.sql.{Column, Dataset}

import firesteel.Messages
import firesteel.tabular.statistics.{
  Buckets,
  CategoryKind,
  CategorySurvey,
  ColumnKind,
  CountedTerms,
  Feature,
  FrequentCategories,
  NumberKind,
  NumberSurvey,
  TableColumn,
  ValueCount,
  Vocabulary
}

/**
 * Decides how each column is encoded. It makes the second pass over the table, which counts the
 * categories, and one more for each text column.
 *
 * [[ColumnEncoding]] describes the results. The first pass is summed up in the [[TableAnalysis]]. A
 * term is a word or a pair of words, and a slot is a category's index.
 *
 * @param labelled the rows that the analysis took in
 */
private[firesteel] final class Encodings(labelled: Dataset[_], analysis: TableAnalysis) {
  import Encodings._

  private val columns = analysis.columns

  /** A category or a term that is in fewer rows counts as rare. */
  private val leastCount = if (analysis.rows < 1000) 2 else 3

  /** Each categorical column's values that are not rare. This is the second pass over the table. */
  private lazy val frequent: Map[TableColumn, Seq[ValueCount]] = {
    val categorical = columns.filter { column =>
      column.kind.isInstanceOf[CategoryKind] && column.kind != ColumnKind.Prose
    }
    categorical.zip(FrequentCategories.of(labelled, categorical, leastCount)).toMap
  }

  /** The frequent values of those `features` that are plain categories. */
  def categoriesOf(features: Seq[Feature]): Map[Feature, Seq[String]] = features.collect {
    case feature if !feature.column.kind.isList && frequent.contains(feature.column) =>
      feature -> frequent(feature.column).map(_.value).distinct
  }.toMap

  /**
   * Encodes every column. It warns of those that tell no rows apart, and leaves them out.
   *
   * @param textFold gives each row's fold, for the out-of-fold scores of a text column's terms
   */
  def encoding(
      trends: Trends,
      textFold: TableColumn => Column,
      warn: String => Unit): TableEncoding = {
    lazy val vocabulary = new Vocabulary(labelled, analysis.label, analysis.survey.label, textFold)
    val all = columns.flatMap { column =>
      (column.kind, analysis.surveyOf(column)) match {
        case (ColumnKind.Prose, _) => text(column, vocabulary.of(column, leastCount))
        case (kind: NumberKind, survey: NumberSurvey) =>
          // A whole number that the network reads as an amount may be a category to the trend.
          val asCode =
            if (kind == ColumnKind.Number) Some(column.copy(kind = ColumnKind.Code)) else None
          val code = asCode.filterNot(columns.contains)
          numbers(column, kind, survey, trends).toSeq ++ code.flatMap(slopeSlots(_, trends))
        case (_, survey) =>
          val items = survey match {
            case strings: CategorySurvey => strings.items
            case _ => analysis.rows
          }
          categories(column, frequent(column), items).toSeq ++ slopeSlots(column, trends)
      }
    }
    val forNetwork = all.filter {
      case category: CategoryEncoding => !category.isTrendOnly
      case _ => true
    }
    val used = forNetwork.map(_.name).toSet
    val unused = columns.map(_.found.name).distinct.filterNot(used)
    def cause: String =
      s"Each of these is constant, or has no category that is in $leastCount rows: " +
        s"${Messages.listed(unused, 20)}."
    require(
      used.nonEmpty,
      s"No column can tell rows apart. $cause Add rows or columns, or cast strings to numbers.")
    if (unused.nonEmpty) warn(s"Some columns are left out. $cause")
    TableEncoding(all)
  }

  /** Encodes a column of numbers, times or lists of numbers. It gives None if no part of it varies. */
  private def numbers(
      column: TableColumn,
      kind: NumberKind,
      survey: NumberSurvey,
      trends: Trends): Option[ColumnEncoding] = {
    val knots = if (survey.size > NumberSurvey.MaxEmbeddedList) 0 else Knots
    val all = survey.buckets
    val nominal = TableColumn.nominalPositions(column, columns)
    // The column's numbers that a trend follows, by their position in the cell.
    val followed = trends.features.collect {
      case feature if feature.isNumber && (feature.column.found eq column.found) =>
        feature.position.getOrElse(0) -> feature
    }.toMap
    val absent = trends.absentSeasons.filter(_._1.column == column).map(_._2)
    // A time's phase in a cycle, such as the week, is left out if the cycle has no effect or if the
    // rows span too little of it.
    def isIdlePhase(at: Int): Boolean = !analysis.asFormat2 && kind.periods.lift(at - 1).exists {
      period =>
        absent(period) || (all.head.size > 0 && all.head.range < NumberKind.LeastCycles * period)
    }
    val parts = all.zipWithIndex.map { case (buckets, at) =>
      // The phases of a time are missing when it is, so they need no flags of their own.
      val mayFlag = at == 0 || kind.isList
      if (nominal(at) || isIdlePhase(at)) NumberPart(None, flagsMissing = false)
      else NumberPart(
        NumberScale.of(buckets, knots),
        flagsMissing = mayFlag && buckets.size > 0 && buckets.total < analysis.rows,
        trendRange = followed.get(at).map(_ => NumberRange.of(buckets)),
        isTrendOnly = followed.get(at).exists(trends.trendOnly),
        for (period <- kind.periods.lift(at - 1) if buckets.varies && !analysis.asFormat2)
          yield cycleStart(buckets, period))
    }
    Some(NumberEncoding(column.found.name, kind, parts, survey.hasOneSize)).filter(_.plain > 0)
  }

  /**
   * Halfway from the last training phase to the first, but within two days of a year's own start.
   * That covers the leap years. A wider move would give a forecast the level of the first rows.
   */
  private def cycleStart(phases: Buckets, period: Double): Double = {
    val limit = period / 180
    math.max(-limit, math.min(limit, (phases.least + phases.greatest - period) / 2))
  }

  /** The most frequent terms form a bag that the network embeds, and all terms are scored. */
  private def text(column: TableColumn, counted: CountedTerms): Seq[ColumnEncoding] = {
    val embedded = (analysis.rows / RowsPerEmbeddedTerm).max(MaxOneHot.toLong).min(MaxEmbeddedTerms)
    val scores = TermScores(
      column.found.name,
      ColumnKind.Prose,
      counted.terms.map(_.value),
      counted.width,
      counted.scores,
      counted.outOfFold)
    categories(column, counted.terms.take(embedded.toInt), analysis.rows).toSeq.flatMap { bag =>
      Seq[ColumnEncoding](bag, scores)
    }
  }

  /**
   * Encodes a column of categories. It gives None if they tell no rows apart.
   *
   * @param items how many values the column has in all, counting each element of a list
   */
  private def categories(
      column: TableColumn,
      counted: Seq[ValueCount],
      items: Long): Option[CategoryEncoding] = {
    // Different bytes that are no valid UTF-8 may have become one string.
    val values = counted.map(_.value).distinct.toVector
    val hasRare = column.kind == ColumnKind.Prose || counted.map(_.count).sum < items
    val isInformative = values.length > 1 || (values.nonEmpty && (hasRare || column.kind.isList))
    val isEntity = analysis.entityId.contains(column)
    val encoding = slots(column, values)
      .copy(
        hasRare = hasRare,
        hasTable = values.length > MaxOneHot || isEntity,
        isEntity = isEntity)
    Some(encoding).filter(_ => isInformative)
  }

  /** For a column whose categories have slopes of their own, the slots that the trend reads. */
  private def slopeSlots(column: TableColumn, trends: Trends): Option[CategoryEncoding] =
    trends.categories.collectFirst {
      case (feature, values) if feature.column == column =>
        slots(column, values).copy(isTrendOnly = true)
    }

  /** The encoding that gives each of these `values` a slot, before its use is decided. */
  private def slots(column: TableColumn, values: IndexedSeq[String]): CategoryEncoding = {
    val hasSpellings = column.kind == ColumnKind.Text || column.kind == ColumnKind.TextList
    CategoryEncoding(
      column.found.name,
      column.kind.asInstanceOf[CategoryKind],
      values,
      hasRare = false,
      hasTable = false,
      column.position,
      matchesSpellings = hasSpellings && !analysis.asFormat2)
  }
}

private object Encodings {

  /** A column with more categories is embedded, and not one-hot encoded. */
  private val MaxOneHot: Int = 16

  /** The number of quantiles between which a number's rank is interpolated. */
  private val Knots: Int = 65

  /** With more embedded terms than this allows, the network would learn its rows by heart. */
  private val RowsPerEmbeddedTerm: Long = 20
  private val MaxEmbeddedTerms: Long = 1 << 15
}

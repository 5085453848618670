package firesteel.tabular.encoding

import org.apache.spark.sql.Dataset

import firesteel.Messages
import firesteel.tabular.statistics.{
  CategoryKind,
  CategorySurvey,
  ColumnKind,
  Counted,
  Feature,
  FrequentCategories,
  NumberKind,
  NumberSurvey,
  TableColumn,
  Vocabulary
}

/** Decides each column's encoding, from the two passes over a table. */
private[firesteel] object Encodings {

  /** With more, a column's categories are embedded, and not one-hot. */
  private val MaxOneHot: Int = 16

  /** The quantiles between which a number's place is found. */
  private val Knots: Int = 65

  /** With more outputs, the gates of an entity's two ensembles would outgrow its embedding. */
  private val MaxGated: Int = 64

  /**
   * `labelled` has the rows that the analysis took in.
   *
   * @param trended the numbers that a trend follows
   * @param outputs those of one member of the ensemble
   */
  def of(
      labelled: Dataset[_],
      analysis: TableAnalysis,
      trended: Seq[Feature],
      outputs: Int,
      warn: String => Unit): TableEncoding = {
    val columns = analysis.columns
    val categorical = columns.indices.filter { at =>
      columns(at).kind.isInstanceOf[CategoryKind] && columns(at).kind != ColumnKind.Prose
    }
    val leastCount = if (analysis.rows < 1000) 2 else 3
    val frequent =
      categorical.zip(FrequentCategories.of(labelled, categorical.map(columns), leastCount)).toMap
    lazy val vocabulary = new Vocabulary(labelled, analysis.label, analysis.survey.label)
    val all = columns.indices.map { at =>
      def counted: Seq[Counted] = frequent.getOrElse(at, vocabulary.of(columns(at), leastCount))
      (columns(at).kind, analysis.surveys(at)) match {
        case (_: NumberKind, survey: NumberSurvey) =>
          numbers(columns(at), survey, analysis, trended)
        case (_, survey: CategorySurvey) => categories(columns(at), counted, survey.items, analysis)
        case _ => categories(columns(at), counted, analysis.rows, analysis)
      }
    }
    val used = all.flatten.map(_.name).toSet
    val unused = columns.map(_.found.name).distinct.filterNot(used)
    def cause: String =
      s"Each of these is constant, or has no category that is in $leastCount rows: " +
        s"${Messages.listed(unused, 20)}."
    require(
      used.nonEmpty,
      s"No column can tell rows apart. $cause Add rows or columns, or cast strings to numbers.")
    if (unused.nonEmpty) warn(s"Some columns are left out. $cause")
    val encodings = all.flatten
    val hasTwoEnsembles = encodings.length > 1 && outputs <= MaxGated
    TableEncoding(encodings.map {
      case category: CategoryEncoding if !hasTwoEnsembles => category.copy(isEntity = false)
      case other => other
    })
  }

  private def numbers(
      column: TableColumn,
      survey: NumberSurvey,
      analysis: TableAnalysis,
      trended: Seq[Feature]): Option[ColumnEncoding] = {
    val kind = column.kind.asInstanceOf[NumberKind]
    val knots = if (survey.size > NumberSurvey.MaxEmbeddedList) 0 else Knots
    val all = survey.buckets
    val nominal = TableColumn.nominalPositions(column, analysis.columns)
    val followed = trended.filter(_.column.found eq column.found).map(_.position.getOrElse(0)).toSet
    def isPartialCycle(at: Int): Boolean = !analysis.asFormat2 &&
      kind.periods.lift(at - 1).exists(period =>
        all.head.size > 0 && all.head.range < NumberKind.LeastCycles * period)
    val parts = all.zipWithIndex.map { case (buckets, at) =>
      // The phases of a time are missing together with it.
      val mayFlag = at == 0 || kind.isList
      if (nominal(at) || isPartialCycle(at)) NumberPart(None, flagsMissing = false)
      else NumberPart(
        NumberScale.of(buckets, knots),
        mayFlag && buckets.size > 0 && buckets.total < analysis.rows,
        if (followed(at)) Some(NumberRange.of(buckets)) else None)
    }
    Some(NumberEncoding(column.found.name, kind, parts, survey.hasOneSize)).filter(_.plain > 0)
  }

  private def categories(
      column: TableColumn,
      frequent: Seq[Counted],
      items: Long,
      analysis: TableAnalysis): Option[ColumnEncoding] = {
    val kind = column.kind.asInstanceOf[CategoryKind]
    // Bytes that are no UTF-8 may have become one text.
    val values = frequent.map(_.value).distinct.toVector
    val hasRare = kind == ColumnKind.Prose || frequent.map(_.count).sum < items
    val tells = values.length > 1 || (values.nonEmpty && (hasRare || kind.isList))
    val isEntity = analysis.entityId.contains(column)
    val hasTable = values.length > MaxOneHot || isEntity
    val isSpelt = (kind == ColumnKind.Text || kind == ColumnKind.TextList) && !analysis.asFormat2
    val name = column.found.name
    if (!tells) None
    else Some(CategoryEncoding(
      name,
      kind,
      values,
      hasRare,
      hasTable,
      column.position,
      isSpelt,
      isEntity))
  }
}

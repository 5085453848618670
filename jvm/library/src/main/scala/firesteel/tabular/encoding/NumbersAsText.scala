package firesteel.tabular.encoding

import firesteel.Messages
import firesteel.data.ResolvedColumn
import firesteel.tabular.statistics.{
  CategorySurvey,
  Similarity,
  StringFormat,
  StringFormats,
  TableColumn
}

/** Refuses numbers and times that arrive as strings, since as categories they lose their order. */
private[firesteel] object NumbersAsText {

  /** A column with this few values, each in several rows, loses nothing if it is read as categories. */
  private val FewValues: Int = 16

  /** The advice for a column of strings that must be numbers. */
  def fix(example: ResolvedColumn): String =
    s"Cast with try_cast(${example.reference} AS DOUBLE), or read the file with inferSchema."

  /**
   * Throws an error that suggests a cast for each column whose strings hold numbers or times.
   *
   * @param strings the columns of strings that are not in `categoricalCols`
   * @param isUntyped whether the table has nothing but strings, as a CSV file without a schema
   * @param similarityIn how the label depends on a column's values
   */
  def check(
      strings: Seq[(TableColumn, CategorySurvey)],
      isUntyped: Boolean,
      similarityIn: TableColumn => Similarity): Unit = {
    val refused = for {
      (column, survey) <- strings
      values = survey.sample.items.map(_.value)
      format <- StringFormats.of(values)
      // A few recurring values may be categories, but dates lose their order even then.
      isVaried = values.length > FewValues || survey.uniqueShare >= 0.1 ||
        (format.isTime && !format.example.matches("""\d\d?:\d\d.*"""))
      if isUntyped || (isVaried && !(format.areDigits && areCodes(values, similarityIn(column))))
    } yield column.found -> format
    require(
      refused.isEmpty,
      refused.take(10).map((advice _).tupled).mkString(" ") +
        (if (refused.length <= 10) ""
         else s" The same goes for ${Messages.listed(refused.drop(10).map(_._1.name), 20)}.") +
        " As categories, such strings would lose their order. If they are categories, name " +
        "them in categoricalCols." + (if (isUntyped) " Read a CSV file with inferSchema." else ""))
  }

  /**
   * Whether strings of digits are ids or postcodes, and not amounts. They are amounts if the label
   * follows their order, or if a few words among them explain why the column is one of strings.
   */
  private def areCodes(values: Seq[String], alike: => Similarity): Boolean =
    values.exists(_.matches("""0\d+""")) || {
      val measured = alike
      val isOrdered = measured.autocorrelation.exceeds(0.01)
      val (digits, words) = values.partition(_.matches(StringFormats.Digits))
      // Postcodes and ids often have one length, of five digits or more.
      val hasCodeWidth =
        digits.forall(value => value.length >= 5 && value.length == digits.head.length)
      // Each value has a label of its own, which says little about that of the next value.
      val isJagged = measured.groupEffect.exceeds(0.02.max(measured.autocorrelation.value / 2))
      isJagged || (!isOrdered && (hasCodeWidth || words.forall(_.isEmpty)))
    }

  /** The sentences of the error that name a column and the SQL that casts it. */
  private def advice(column: ResolvedColumn, format: StringFormat): String = {
    val casts = format.casts.map(_(column.reference)).mkString(" or, if that misreads them, with ")
    s"The column '${column.name}' holds ${if (format.isTime) "dates or times" else "numbers"} as " +
      s"strings, such as '${format.example}'. Cast it with $casts."
  }
}

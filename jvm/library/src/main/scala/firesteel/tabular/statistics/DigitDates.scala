package firesteel.tabular.statistics

import java.time.YearMonth

/** Recognises dates that are written as whole numbers, such as 20240131 or 202401. */
private[firesteel] object DigitDates {

  /** With fewer distinct values, plain amounts could all look like dates by chance. */
  private val LeastValues: Int = 10

  /**
   * Returns `column` as one of dates if all of its values are dates, and unchanged otherwise. Read
   * as numbers, such dates would jump at the end of each month and year.
   */
  def recognised(column: TableColumn, survey: ColumnSurvey): TableColumn = survey match {
    case numbers: NumberSurvey if column.kind == ColumnKind.Number && numbers.size > 0 =>
      val all = numbers.buckets.head
      val areDates = all.size >= LeastValues && all.lows.forall(isDate) && all.highs.forall(isDate)
      if (areDates) column.copy(kind = ColumnKind.DigitDate) else column
    case _ => column
  }

  /** Whether a number reads as yyyyMMdd or yyyyMM, in the years 1900 to 2100. */
  def isDate(number: Double): Boolean = {
    val digits = (if (number < 1e6) 100 * number + 1 else number).toInt
    val (year, month, day) = (digits / 10000, digits / 100 % 100, digits % 100)
    number.isWhole && year >= 1900 && year <= 2100 && month >= 1 && month <= 12 &&
    YearMonth.of(year, month).isValidDay(day)
  }
}

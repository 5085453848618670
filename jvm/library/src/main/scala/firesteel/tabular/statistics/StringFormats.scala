package firesteel.tabular.statistics

import java.text.ParsePosition
import java.time.format.{DateTimeFormatter, DateTimeFormatterBuilder}
import java.util.{Currency, Locale}

import scala.util.matching.Regex

/**
 * The format in which a column's strings hold numbers or times.
 *
 * @param casts each gives the SQL that parses a column. There are several if the format is
 *   ambiguous.
 * @param areDigits whether the strings are plain whole numbers, as ids and postcodes are too
 */
private[firesteel] final case class StringFormat(
    isTime: Boolean,
    example: String,
    casts: Seq[String => String],
    areDigits: Boolean = false)

/**
 * Recognises numbers and times among strings, and finds the SQL that reads them. `NumbersAsText`
 * puts that SQL into its error message, and nothing here runs it.
 */
private[firesteel] object StringFormats {

  /**
   * The format of these distinct `strings`, if they are numbers or times. A header, a few typing
   * errors and words such as "unknown" are tolerated.
   */
  def of(strings: Seq[String]): Option[StringFormat] = {
    val present = strings.filterNot(Spelling.isPlaceholder).map(_.trim)
    val (withDigits, words) = present.partition(_.exists(_.isDigit))
    if (withDigits.length <= 2 || words.length > 3 + withDigits.length / 10) None
    else ofTimes(withDigits).orElse(ofNumbers(withDigits))
  }

  /** Plain digits. A telephone number may start with a plus. */
  val Digits: String = """\+?\d+"""

  /** Whether `count` is at least nine tenths of the strings. */
  private def isMost(count: Int, strings: Seq[String]): Boolean = count >= 0.9 * strings.length

  /** Matches digits, with an optional sign or currency before them and an optional unit after them. */
  private lazy val Amount: Regex = {
    val codes = Currency.getAvailableCurrencies.toArray.map(_.toString).sorted.mkString("|")
    val prefix =
      s"""[-+(<>~\\x{2212}\\p{Sc}\\h]|(?:$codes)\\h|USD|EUR|GBP|Rs\\.?|kr\\.?|[A-Z]{1,2}(?=\\$$)"""
    val digits = """[.,]?\d(?:[\d.,'\x{2019}\h]*\d)?\.?(?:[eE][-+]?\d+)?"""
    val unit = """[-+]|m[23]|[\p{L}\p{Sc}%°)/][^\d]{0,11}"""
    s"(?:$prefix)*+($digits)\\h*($unit)?".r
  }

  /** Matches what a plain cast to double reads. */
  private val Plain = """[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"""

  /** These match digits with a decimal point or a decimal comma, and any thousands separators. */
  private val WithPoint =
    """(\d*|\d{1,3}([,'\x{2019}\h]\d{2,3})*[,'\x{2019}\h]\d{3})(\.\d*)?([eE].*)?"""
  private val WithComma = """(\d*|\d{1,3}([.'\x{2019}\h]\d{3})+)(,\d+)?"""

  /** The factor that each suffix stands for, as in 12k. */
  private val Magnitudes: Map[String, String] =
    Map("k" -> "1e3", "m" -> "1e6", "b" -> "1e9", "bn" -> "1e9")

  /** A string that [[Amount]] matches, with its parts. The `unit` may be empty. */
  private final case class Parsed(text: String, digits: String, unit: String)

  /** The format of `strings`, if most are amounts with one unit and one kind of decimal mark. */
  private def ofNumbers(strings: Seq[String]): Option[StringFormat] = {
    val amounts = strings.collect { case text @ Amount(digits, unit) =>
      val plainUnit = Option(unit).fold("")(_.filterNot(")+-".contains(_)).trim)
      Parsed(text, digits, plainUnit.toLowerCase(Locale.ROOT))
    }
    val units = amounts.map(_.unit).toSet - ""
    val isScaled = amounts.map(_.unit).distinct.length > 1 && units.subsetOf(Magnitudes.keySet)
    def fitting(pattern: String): Int = amounts.count(_.digits.matches(pattern))
    val (plain, points, commas) =
      (strings.count(_.matches(Plain)), fitting(WithPoint), fitting(WithComma))

    // The SQL that extracts a column's number, cleans it with `digits`, and applies sign and
    // suffix.
    def cast(digits: String => String)(column: String): String = {
      val number = s"regexp_extract($column, '(?:(?<![a-zA-Z])[.,])?[0-9][^a-zA-Z]*', 0)"
      val isSigned = amounts.exists(_.text.exists("-(\u2212".contains(_)))
      val sign = if (isSigned) s" * if($column RLIKE '[-(\u2212]', -1, 1)" else ""
      val factors = units.toSeq.sorted.sortBy(-_.length).collect {
        case unit if isScaled => s"WHEN $column ILIKE '%$unit' THEN ${Magnitudes(unit)}"
      }
      val factor = if (isScaled) factors.mkString(" * CASE ", " ", " ELSE 1 END") else ""
      s"try_cast(${digits(number)} AS DOUBLE)$sign$factor"
    }
    def format(casts: (String => String)*): Option[StringFormat] = {
      val example = amounts.map(_.text).maxBy(_.count(!_.isDigit))
      Some(StringFormat(isTime = false, example, casts, amounts.forall(_.text.matches(Digits))))
    }
    val withPoint = cast(column => s"regexp_replace($column, '[^0-9.]', '')") _
    val withComma = cast(column => s"replace(regexp_replace($column, '[^0-9,]', ''), ',', '.')") _
    // Seats such as 12A and 12B are no amounts.
    val hasOneUnit = units.size <= 1 || isScaled || units.map(_.stripSuffix("s")).size == 1
    if (!hasOneUnit || !isMost(points.max(commas), strings)) None
    else if (plain >= amounts.length) format(column => s"try_cast($column AS DOUBLE)")
    else if (points == commas && amounts.exists(_.digits.exists(".,".contains(_)))) {
      format(withPoint, withComma)
    } else format(if (points >= commas) withPoint else withComma)
  }

  /** These two match what a plain cast to a date or a timestamp reads. */
  private val IsoDate = """\d{4}-\d\d?(-\d\d?)?"""
  private val IsoTime = """\d{4}-\d\d-\d\d[T ]\d\d?:\d\d(:\d\d(\.\d+)?)? ?(Z|UTC|[-+][\d:]{2,5})?"""

  /** Matches strings with a separator between two digits, or with a month's name. */
  private val TimeLike =
    """(?i).*(\d[-/:]\d|\d\.\d+\.\d|jan|feb|mar|apr|may|ju[nl]|aug|sep|oct|nov|dec).*"""

  /** Spark's datetime patterns for a time of day. */
  private val Clocks: Seq[String] = Seq("H:mm", "H:mm:ss", "H:mm:ss.SSS", "h:mm a", "h:mm:ss a")

  /** Spark's datetime patterns for the common ways to write a date. */
  private lazy val dates: Seq[String] = {
    val withYear = Seq("d/M/", "M/d/", "d-M-", "M-d-", "d.M.", "d-MMM-", "d/MMM/") ++
      Seq("MMM", "MMMM").flatMap(month => Seq(s"d $month ", s"$month d, ", s"$month d "))
    val others = Seq("yyyy/M/d", "yyyy.M.d", "yyyy/M", "M/yyyy", "MMM yyyy", "MMMM yyyy", "MMM-yy")
    withYear.flatMap(start => Seq(start + "yyyy", start + "yy")) ++ others :+ "ddMMMyyyy"
  }

  /** The format of `strings`, if most are dates or times. The cheap tests come first. */
  private def ofTimes(strings: Seq[String]): Option[StringFormat] = {
    def matching(pattern: String): Boolean = isMost(strings.count(_.matches(pattern)), strings)
    def format(casts: Seq[String => String]): Option[StringFormat] =
      Some(StringFormat(isTime = true, strings.head, casts))
    // For dates in no pattern that is listed here, the user must fill in the pattern.
    def anyFormat: Option[StringFormat] =
      if (!isMost(strings.count(isDate), strings)) None
      else format(Seq(column => s"to_timestamp($column, 'its datetime pattern')"))
    if (matching("""\d{8}""") && strings.forall(text =>
        !text.matches("""\d{8}""") || DigitDates.isDate(text.toDouble))) {
      format(Seq(timeCast("yyyyMMdd")))
    } else if (!matching(TimeLike)) anyFormat
    else if (matching(IsoDate)) format(Seq(column => s"try_cast($column AS DATE)"))
    else if (matching(s"$IsoDate|$IsoTime"))
      format(Seq(column => s"try_cast($column AS TIMESTAMP)"))
    else {
      val hasClock = strings.exists(_.contains(':'))
      val patterns =
        if (hasClock) Clocks ++ dates.flatMap(date => Clocks.map(clock => s"$date $clock"))
        else dates
      val counts = patterns.map(pattern => pattern -> strings.count(parses(formatter(pattern), _)))
      val most = counts.map(_._2).max
      // Two patterns may fit equally well, as day first and month first do.
      val best = counts.collect { case (pattern, `most`) => pattern }.take(2)
      if (isMost(most, strings)) format(best.map(timeCast))
      else if (isMost(counts.map(_._2).sum, strings)) {
        val used = counts.filter(_._2 > 0).sortBy(-_._2).map(found => timeCast(found._1) _)
        format(Seq(column => used.map(_(column)).mkString("coalesce(", ", ", ")")))
      } else anyFormat
    }
  }

  /** The names of months, days and zones, and the other letters that a date may have. */
  private val DateWords: String =
    ("(?i)(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6}|" +
      "st|nd|rd|th|[ap]m|[tzqw]|utc|(?-i:[A-Z]{2,3}T)|at|of|[年月日]")

  /** Whether `text` has one year and, apart from that, only small numbers and the words of dates. */
  private def isDate(text: String): Boolean = {
    // A fraction of a second and a zone's offset would look like large numbers.
    val shortened = text.replaceAll("""(?<=:\d\d)\.\d+| ?[-+]\d{4}$(?<=:.{2,16})""", "")
    val parts = """\d+|\p{L}+""".r.findAllIn(shortened).toVector
    val (years, others) = parts.partition(_.matches("""(19|20)\d\d"""))
    years.length == 1 && others.length > 1 &&
    others.forall(part => part.matches("""\d\d?""") || part.matches(DateWords))
  }

  /** The SQL that parses a column by this `pattern`. A time of day becomes seconds. */
  private def timeCast(pattern: String)(column: String): String = {
    val time = s"try_to_timestamp(trim($column), '$pattern')"
    if (Clocks.contains(pattern)) s"unix_seconds($time)"
    else if (pattern.contains(':')) time
    else s"date($time)"
  }

  private def formatter(pattern: String): DateTimeFormatter =
    new DateTimeFormatterBuilder().parseCaseInsensitive
      .appendPattern(pattern)
      .toFormatter(Locale.US)

  /** Whether the formatter reads all of `text`. */
  private def parses(formatter: DateTimeFormatter, text: String): Boolean = {
    val position = new ParsePosition(0)
    formatter.toFormat.parseObject(text, position) != null && position.getIndex == text.length
  }
}

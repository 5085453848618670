package firesteel.tabular.statistics

import com.fasterxml.jackson.annotation.JsonValue
import com.fasterxml.jackson.databind.annotation.JsonDeserialize
import com.fasterxml.jackson.databind.util.StdConverter
import org.apache.spark.ml.linalg.SQLDataTypes.VectorType
import org.apache.spark.sql.Column
import org.apache.spark.sql.functions._
import org.apache.spark.sql.types._

import firesteel.data.ResolvedColumn

/**
 * How a column of a table is read, such as a number, a date or a category. One kind takes several
 * Spark types, so a model that was trained on integers also scores doubles.
 *
 * @param name the name under which a model saves it
 * @param wanted the types that it takes, as error messages name them
 */
@JsonDeserialize(converter = classOf[KindByName])
private[firesteel] sealed abstract class ColumnKind(val name: String, val wanted: String)
    extends Serializable {
  def isList: Boolean = false

  @JsonValue
  final def savedName: String = name

  /** Whether a column of this Spark type can be read as this kind. */
  protected def takes(dataType: DataType): Boolean

  /** Converts a column of a type that this kind takes to a double, a string, or a list of those. */
  protected def plain(column: Column, dataType: DataType): Column

  /**
   * The converted column. One with nothing but nulls is accepted even if it has no type or, as from
   * a CSV file, is typed as strings.
   */
  final def select(found: ResolvedColumn): Column =
    if (!takes(found.dataType) && found.dataType.isInstanceOf[StringType]) {
      val refusal = s"Column ${found.name} must be of type $wanted, as it was in training, but " +
        "it holds strings. Cast it."
      val isBlank = coalesce(trim(found.column) === "", lit(true))
      plain(when(not(isBlank), raise_error(lit(refusal))), NullType)
    } else {
      val suits = takes(found.dataType) || found.dataType == NullType
      found.expect(suits, s"$wanted, as it was in training,", "Cast it.")
      plain(found.column, found.dataType)
    }
}

/** Finds the kind that a saved model names. */
private final class KindByName extends StdConverter[String, ColumnKind] {
  override def convert(name: String): ColumnKind = ColumnKind.all.find(_.name == name).getOrElse {
    throw new IllegalArgumentException(s"There is no kind of column '$name'.")
  }
}

/**
 * A kind that is read as numbers.
 *
 * @param periods for a time, the lengths of its cycles. It gives its value and its phase in each.
 */
private[firesteel] sealed abstract class NumberKind(
    name: String,
    wanted: String,
    val periods: Seq[Double] = Nil)
    extends ColumnKind(name, wanted)

private[firesteel] object NumberKind {

  /**
   * The part of a cycle that the rows must span for its phase to be an input. With less, the
   * network would take a trend for a season, and repeat it in the next cycle.
   */
  val LeastCycles: Double = 0.8
}

/** A kind that is read as strings, each of which names a category. */
private[firesteel] sealed abstract class CategoryKind(name: String, wanted: String)
    extends ColumnKind(name, wanted)

private[firesteel] object ColumnKind {
  private val DaysInWeek: Double = 7
  private val DaysInYear: Double = 365.2425
  private val SecondsInDay: Double = 86400

  /** A single number of any numeric type. */
  case object Number extends NumberKind("number", "numeric") {
    protected def takes(dataType: DataType): Boolean = dataType.isInstanceOf[NumericType]
    protected def plain(column: Column, dataType: DataType): Column = column.cast(DoubleType)
  }

  /** A date, read as days since 1970. */
  case object Date extends NumberKind("date", "date", Seq(DaysInWeek, DaysInYear)) {
    protected def takes(dataType: DataType): Boolean = isTime(dataType)
    protected def plain(column: Column, dataType: DataType): Column =
      unix_date(column.cast(DateType)).cast(DoubleType)
  }

  /** A date as the number yyyyMMdd or yyyyMM, in days since 1970. */
  case object DigitDate extends NumberKind("date digits", "numeric", Date.periods) {
    protected def takes(dataType: DataType): Boolean = dataType.isInstanceOf[NumericType]
    protected def plain(column: Column, dataType: DataType): Column = {
      val number = nanvl(column.cast(DoubleType), lit(null))
      // Six digits are a year and a month, which stand for the month's first day.
      val digits = when(number < 1e6, number * 100 + 1).otherwise(number).cast(LongType)
      unix_date(to_date(digits.cast(StringType), "yyyyMMdd")).cast(DoubleType)
    }
  }

  /** A timestamp, read as seconds since 1970. */
  sealed abstract class Seconds(name: String)
      extends NumberKind(name, name, Seq(1.0, DaysInWeek, DaysInYear).map(_ * SecondsInDay)) {
    protected final def takes(dataType: DataType): Boolean = isTime(dataType)
  }

  /** A timestamp with a time zone, whose cycles are taken in UTC. */
  case object Instant extends Seconds("timestamp") {
    protected def plain(column: Column, dataType: DataType): Column =
      column.cast(TimestampType).cast(DoubleType)
  }

  /**
   * A timestamp without a time zone. It is computed from its fields, so that the session's time
   * zone plays no part.
   */
  case object WallClock extends Seconds("timestamp_ntz") {
    protected def plain(column: Column, dataType: DataType): Column = {
      val time = column.cast(TimestampNTZType)
      val seconds = date_part(lit("SECOND"), time).cast(DoubleType)
      unix_date(time.cast(DateType)) * SecondsInDay + hour(time) * 3600 + minute(time) * 60 +
        seconds
    }
  }

  /** A vector, or an array of numbers or booleans. */
  case object NumberList extends NumberKind("numbers", "vector or array of numbers") {
    override def isList: Boolean = true

    protected def takes(dataType: DataType): Boolean = dataType match {
      case ArrayType(element, _) =>
        element.isInstanceOf[NumericType] || element == BooleanType || element == NullType
      case other => other == VectorType
    }

    protected def plain(column: Column, dataType: DataType): Column =
      if (dataType == VectorType) column else column.cast(ArrayType(DoubleType))
  }

  /** A string that names a category. */
  case object Text extends CategoryKind("string", "string") {
    protected def takes(dataType: DataType): Boolean = dataType.isInstanceOf[StringType]
    protected def plain(column: Column, dataType: DataType): Column = column.cast(StringType)
  }

  /** A boolean, read as the categories `true` and `false`. */
  case object Flag extends CategoryKind("boolean", "boolean") {
    protected def takes(dataType: DataType): Boolean = dataType == BooleanType
    protected def plain(column: Column, dataType: DataType): Column = column.cast(StringType)
  }

  /** A number that names a category. Equal numbers give the same string, whatever their type. */
  case object Code extends CategoryKind("code", "numeric") {
    private val LargestLong: Double = 9.2e18

    def takes(dataType: DataType): Boolean = dataType.isInstanceOf[NumericType]

    def plain(column: Column, dataType: DataType): Column = dataType match {
      case _: DecimalType =>
        val whole = floor(column)
        when(column === whole, whole.cast(StringType))
          .otherwise(column.cast(DoubleType).cast(StringType))
      case FloatType | DoubleType =>
        // By way of its digits, a float's 0.1 is a double's.
        val fraction = column.cast(StringType).cast(DoubleType).cast(StringType)
        val isWhole = column === rint(column) && abs(column) < LargestLong
        when(isWhole, column.cast(LongType).cast(StringType)).when(!isnan(column), fraction)
      case _ => column.cast(StringType)
    }
  }

  /** An array of strings, read as a set of categories. */
  case object TextList extends CategoryKind("strings", "array of strings") {
    override def isList: Boolean = true

    protected def takes(dataType: DataType): Boolean =
      elementOf(dataType).exists(element => element.isInstanceOf[StringType] || element == NullType)

    protected def plain(column: Column, dataType: DataType): Column =
      column.cast(ArrayType(StringType))
  }

  /** An array of numbers, read as a set of categories. */
  case object CodeList extends CategoryKind("codes", "array of numbers") {
    override def isList: Boolean = true

    protected def takes(dataType: DataType): Boolean =
      elementOf(dataType).exists(element => Code.takes(element) || element == NullType)

    protected def plain(column: Column, dataType: DataType): Column =
      transform(
        if (dataType == NullType) column.cast(ArrayType(LongType)) else column,
        (element: Column) => Code.plain(element, elementOf(dataType).getOrElse(LongType)))
  }

  /** Free text, as a bag of its [[Terms]]. */
  case object Prose extends CategoryKind("text", "string") {
    override def isList: Boolean = true

    protected def takes(dataType: DataType): Boolean = dataType.isInstanceOf[StringType]
    protected def plain(column: Column, dataType: DataType): Column =
      udf(Terms.of _).withName("terms")(column.cast(StringType))
  }

  val all: Seq[ColumnKind] =
    Seq(
      Number,
      Date,
      DigitDate,
      Instant,
      WallClock,
      NumberList,
      Text,
      Flag,
      Code,
      TextList,
      CodeList,
      Prose)

  /** The kind that suits a column's type. It refuses a type that the tabular stages do not take. */
  def of(found: ResolvedColumn, isCategorical: Boolean): ColumnKind = {
    val candidates = found.dataType match {
      case _ if isCategorical => Seq(Text, Flag, Code, TextList, CodeList)
      case NullType => Seq(Number)
      case TimestampType => Seq(Instant)
      case TimestampNTZType => Seq(WallClock)
      case _ => Seq(Number, Date, NumberList, Text, Flag, TextList)
    }
    val kind = candidates.find((candidate: ColumnKind) => candidate.takes(found.dataType))
    val isUntyped = found.dataType == NullType
    if (isCategorical) {
      val fix = "Cast it to string, or take it out of categoricalCols."
      found.expect(kind.nonEmpty || isUntyped, "number, string, boolean or array of those", fix)
    } else {
      val fix =
        if (found.dataType.isInstanceOf[StructType])
          s"Name its fields in inputCols, as in '${found.name}.field', or drop it."
        else "Cast it, drop it, or name the other columns in inputCols."
      val wanted = "number, string, boolean, date, timestamp, vector or array of numbers or strings"
      found.expect(kind.nonEmpty || isUntyped, wanted, fix)
    }
    kind.getOrElse(Number)
  }

  def isTime(dataType: DataType): Boolean =
    Seq(DateType, TimestampType, TimestampNTZType).contains(dataType)

  /** The type of an array's elements, or None for any other type. */
  private def elementOf(dataType: DataType): Option[DataType] = dataType match {
    case ArrayType(element, _) => Some(element)
    case _ => None
  }
}

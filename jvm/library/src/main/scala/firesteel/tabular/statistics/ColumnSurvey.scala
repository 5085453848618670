package firesteel.tabular.statistics

import java.lang.Double.doubleToLongBits

import scala.collection.mutable

import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.XXH64
import org.apache.spark.unsafe.types.UTF8String

/**
 * The statistics that one pass gathers about a column. They take bounded memory, and do not depend
 * on the order of the rows.
 *
 * A survey also reduces each cell to a digest: one or more doubles that stand for it in the
 * [[RowSample]]. A number is its own digest, and a string's is its hash.
 *
 * A cell is one row's value in the column. [[TableSurvey]] makes the pass.
 */
private[firesteel] sealed trait ColumnSurvey extends Serializable {

  /** The number of doubles in a cell's digest. */
  def digestSize: Int = 1

  /**
   * Counts the cell at `position`, and writes its digest into `digest` from `at` on. Those places
   * hold NaN before, which stands for a missing value.
   */
  def add(row: InternalRow, position: Int, digest: Array[Double], at: Int): Unit

  /** Merges another survey of the same column into this one. */
  def addAll(other: ColumnSurvey): Unit
}

private[firesteel] object ColumnSurvey {
  def hashOf(text: UTF8String, seed: Long = 0): Long = XXH64.hashUTF8String(text, seed)

  /** A hash of all `values`. Adding 0 turns -0 into 0, so that the two hash alike. */
  def hashOf(values: Array[Double]): Long = {
    var hash = 0L
    var at = 0
    while (at < values.length) {
      hash = XXH64.hashLong(doubleToLongBits(values(at) + 0.0), hash)
      at += 1
    }
    hash
  }

  /** A hash as a digest. It is negative, so that it never equals the digest of a string of digits. */
  def digestOf(hash: Long): Double = -1.0 - (hash >>> 12).toDouble
}

/**
 * Keeps a histogram for each of a cell's numbers. The digest of a list is its hash, followed by its
 * first numbers if `samplesElements` is set.
 */
private[firesteel] final class NumberSurvey(
    val reader: NumbersReader,
    isList: Boolean,
    capacity: Int,
    samplesElements: Boolean)
    extends ColumnSurvey {
  private val histograms = mutable.ArrayBuffer.empty[Histogram]
  private var shortest: Int = Int.MaxValue

  override val digestSize: Int =
    if (isList && samplesElements) 1 + NumberSurvey.MaxEmbeddedList else 1

  /** The greatest number of numbers that any cell had. */
  def size: Int = histograms.length
  def hasOneSize: Boolean = shortest == size
  def leastSize: Int = shortest
  def buckets: IndexedSeq[Buckets] = histograms.map(_.buckets).toVector

  override def add(row: InternalRow, position: Int, digest: Array[Double], at: Int): Unit = {
    val values = reader(row, position)
    if (values != null) {
      shortest = shortest.min(values.length)
      grow(values.length)
      if (isList) digest(at) = ColumnSurvey.digestOf(ColumnSurvey.hashOf(values))
      val first = if (isList) 1 else 0
      var index = 0
      while (index < values.length) {
        if (!values(index).isNaN) {
          val value = NumbersReader.bounded(values(index)) + 0.0
          histograms(index).add(value)
          if (first + index < digestSize) digest(at + first + index) = value
        }
        index += 1
      }
    }
  }

  override def addAll(other: ColumnSurvey): Unit = {
    val theirs = other.asInstanceOf[NumberSurvey]
    shortest = shortest.min(theirs.shortest)
    grow(theirs.size)
    for (at <- 0 until theirs.size) histograms(at).addAll(theirs.histograms(at))
  }

  /** Adds histograms until there is one for each of `wanted` positions. */
  private def grow(wanted: Int): Unit =
    while (size < wanted) {
      val isFine = size < NumberSurvey.MaxEmbeddedList
      histograms += new Histogram(if (isFine) capacity else NumberSurvey.CoarseCapacity)
    }
}

private[firesteel] object NumberSurvey {

  /** A longer list is most likely an embedding already, so its numbers are scaled but not ranked. */
  val MaxEmbeddedList: Int = 32

  /** The buckets for each later number of such a list, of which only the quartiles are needed. */
  private val CoarseCapacity: Int = 128
}

/**
 * Counts a column's values, and keeps a sample of its distinct strings. The digest of a string of
 * digits is its number, so that its order can be tested.
 */
private[firesteel] final class CategorySurvey(kind: CategoryKind) extends ColumnSurvey {
  import CategorySurvey.{digestOfString, SampledLength, SampledStrings}
  import ColumnSurvey.{digestOf, hashOf}

  private var count: Long = 0

  /** The number of cells that hold a string which is not empty. */
  private var strings: Long = 0

  val sample: DistinctSample[String] = new DistinctSample(SampledStrings)

  /** The number of values in the column. A null counts as one, and so does each element of a list. */
  def items: Long = count

  /** The estimated share of the non-empty strings that are in no other row. */
  def uniqueShare: Double =
    sample.items.count(_.count == 1) / sample.share / strings.max(1).toDouble

  override def add(row: InternalRow, position: Int, digest: Array[Double], at: Int): Unit =
    if (row.isNullAt(position)) count += 1
    else if (kind.isList) {
      val list = row.getArray(position)
      count += list.numElements()
      var hash = 0L
      for (index <- 0 until list.numElements() if !list.isNullAt(index)) {
        hash = hashOf(list.getUTF8String(index), hash)
      }
      digest(at) = digestOf(hash)
    } else {
      val text = row.getUTF8String(position)
      val hash = hashOf(text)
      count += 1
      if (text.numBytes > 0) strings += 1
      if (kind == ColumnKind.Text) sample.add(hash)(text.substring(0, SampledLength).toString)
      digest(at) = digestOfString(text, hash)
    }

  override def addAll(other: ColumnSurvey): Unit = {
    val theirs = other.asInstanceOf[CategorySurvey]
    count += theirs.count
    strings += theirs.strings
    sample.addAll(theirs.sample)
  }
}

private[firesteel] object CategorySurvey {

  /** How many distinct strings the sample holds, and how many characters of each. */
  private val SampledStrings: Int = 128
  private val SampledLength: Int = 100

  /** A double holds every whole number with this many digits exactly. */
  private val MaxDigits: Int = 15

  /** The value that stands for `category` in a [[RowSample]]. It is NaN for null. */
  def digestOf(category: String): Double = Option(UTF8String.fromString(category))
    .fold(Double.NaN)(text => digestOfString(text, ColumnSurvey.hashOf(text)))

  /** The number that a string of digits spells, and otherwise a negative one from its `hash`. */
  private def digestOfString(text: UTF8String, hash: Long): Double = {
    val number = wholeNumber(text)
    if (number >= 0) number.toDouble else ColumnSurvey.digestOf(hash)
  }

  /** The number that `text` spells, or -1 unless it is only digits without a leading zero. */
  private def wholeNumber(text: UTF8String): Long =
    if (text.numBytes == 0 || text.numBytes > MaxDigits) -1
    else {
      val bytes = text.getBytes
      var number = if (bytes.length > 1 && bytes(0) == '0') -1L else 0L
      var at = 0
      while (at < bytes.length && number >= 0) {
        number = if (bytes(at) < '0' || bytes(at) > '9') -1 else 10 * number + bytes(at) - '0'
        at += 1
      }
      number
    }
}

/** Counts each class of a label, until there are too many. */
private[firesteel] final class ClassSurvey extends ColumnSurvey {
  private val seen = mutable.Map.empty[String, Long]

  def hasTooMany: Boolean = seen.size > ClassSurvey.MaxClasses
  def counts: Map[String, Long] = seen.toMap

  override def add(row: InternalRow, position: Int, digest: Array[Double], at: Int): Unit = {
    val label = row.getUTF8String(position)
    count(label.toString, 1L)
    digest(at) = ColumnSurvey.digestOf(ColumnSurvey.hashOf(label))
  }

  override def addAll(other: ColumnSurvey): Unit =
    for ((label, rows) <- other.asInstanceOf[ClassSurvey].seen) count(label, rows)

  /** Adds `rows` to a class, unless the label will be refused anyway. */
  private def count(label: String, rows: Long): Unit =
    if (!hasTooMany) seen(label) = seen.getOrElse(label, 0L) + rows
}

private[firesteel] object ClassSurvey {
  val MaxClasses: Int = 2000
}

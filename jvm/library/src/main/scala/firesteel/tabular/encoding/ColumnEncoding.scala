package firesteel.tabular.encoding

import com.fasterxml.jackson.annotation.{JsonIgnore, JsonIgnoreProperties, JsonIncludeProperties}
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.unsafe.types.UTF8String

import firesteel.data.InvalidRow
import firesteel.tabular.statistics.{
  CategoryKind,
  ColumnKind,
  FrequentCategories,
  NumberKind,
  NumbersReader,
  Spelling
}

/**
 * How one column of a table is turned into inputs of the network. [[Encodings]] chooses it in
 * training, and [[TableEncoding]] joins those of all columns. A cell is one row's value in the
 * column.
 */
private[firesteel] sealed trait ColumnEncoding extends Serializable {
  def name: String
  def kind: ColumnKind

  /**
   * How many places it gives. A place is a number's rank among the training rows, from 0 to 1,
   * which the network embeds.
   */
  def places: Int

  /** How many plain values it gives, which the network reads as they are. */
  def plain: Int

  /** How many values it gives to the trend input, from which a regressor's [[Trend]] extrapolates. */
  def trended: Int = 0
}

/**
 * The encoding of one number in a cell: a column's only number, an element of a list, or a phase of
 * a time.
 *
 * @param scale None if the number was constant in training
 * @param flagsMissing whether it was ever missing in training, and so has an input that says so
 * @param trendRange if a trend follows it, the range beyond which the network sees no change
 * @param isTrendOnly whether the trend alone reads it, and the network does not
 * @param cycleStart for a phase, where its cycle is cut. It is near 0, and moved so that a leap
 *   year's 1 January is read as January, not as December
 */
private[firesteel] final case class NumberPart(
    scale: Option[NumberScale],
    flagsMissing: Boolean,
    trendRange: Option[NumberRange] = None,
    isTrendOnly: Boolean = false,
    cycleStart: Option[Double] = None) {

  /** The scale, if the network reads this number. */
  @JsonIgnore
  def inputScale: Option[NumberScale] = if (isTrendOnly) None else scale
}

/**
 * The encoding of a column of numbers, times or lists of numbers.
 *
 * @param isSized whether all lists had one length in training, which every row must then have
 */
@JsonIgnoreProperties(value = Array("places", "plain", "trended", "periods"), allowGetters = true)
private[firesteel] final case class NumberEncoding(
    name: String,
    kind: NumberKind,
    parts: IndexedSeq[NumberPart],
    isSized: Boolean)
    extends ColumnEncoding {
  override val places: Int = parts.count(_.inputScale.exists(_.isEmbedded))
  override val plain: Int = parts.count(_.inputScale.nonEmpty) + parts.count(_.flagsMissing)
  override val trended: Int = parts.count(_.trendRange.nonEmpty)

  /** The cycles of a time. They are saved for the export to ONNX. */
  val periods: Seq[Double] = kind.periods

  /**
   * Writes the cell's places and plain values into `row`. A missing number counts as the median,
   * and `cell` is null if the column is.
   */
  def write(cell: Array[Double], row: Array[Double], firstPlace: Int, firstPlain: Int): Unit = {
    InvalidRow.unless(
      cell == null || !isSized || cell.length == parts.length,
      s"The column '$name' has ${cell.length} numbers in a row, but it had ${parts.length} in " +
        "training. Give it as many, with null or NaN for those that are missing.")
    var place = firstPlace
    var value = firstPlain
    var at = 0
    while (at < parts.length) {
      val part = parts(at)
      if (part.inputScale.nonEmpty) {
        val scale = part.inputScale.get
        val stated = numberAt(cell, at)
        val number = if (part.trendRange.isEmpty) stated else part.trendRange.get.nearest(stated)
        if (scale.isEmbedded) {
          row(place) = scale.place(number)
          place += 1
        }
        row(value) = scale.size(number)
        value += 1
      }
      if (part.flagsMissing) {
        row(value) = if (isMissing(cell, at)) 1.0 else 0.0
        value += 1
      }
      at += 1
    }
  }

  /** Writes the numbers that a trend follows, each scaled so that its training range is 0 to 1. */
  def writeTrend(cell: Array[Double], row: Array[Double], first: Int): Unit = {
    var value = first
    for (at <- parts.indices if parts(at).trendRange.nonEmpty) {
      row(value) = parts(at).trendRange.get.place(numberAt(cell, at))
      value += 1
    }
  }

  /** Whether the cell is null, is too short for this index, or has NaN there. */
  private def isMissing(cell: Array[Double], at: Int): Boolean =
    cell == null || at >= cell.length || cell(at).isNaN

  /** The number to encode: the median if it is missing, and a phase counted from its `cycleStart`. */
  private def numberAt(cell: Array[Double], at: Int): Double =
    if (isMissing(cell, at)) parts(at).scale.get.median
    // Adding 0 turns -0 into 0.
    else if (parts(at).cycleStart.isEmpty) NumbersReader.bounded(cell(at)) + 0.0
    else {
      val period = periods(at - 1)
      cell(at) - period * math.floor((cell(at) - parts(at).cycleStart.get) / period)
    }
}

/**
 * The encoding of a column of categories, or of lists of them. Each value has a slot. Slot 0 is for
 * all that are rare or new, and the `categories` follow from slot 1 on. One of them may be null.
 *
 * @param hasRare whether any training row had slot 0
 * @param hasTable whether a slot is looked up in an embedding, and not one-hot encoded
 * @param position for a category inside a vector, its index there
 * @param matchesSpellings whether an unknown string may be another spelling of a known one
 * @param isEntity whether it names the rows' groups, and so chooses between two ensembles
 * @param isTrendOnly whether the slot goes to the trend, to choose a slope, and not to the network
 */
@JsonIncludeProperties(Array(
  "name",
  "kind",
  "categories",
  "hasRare",
  "hasTable",
  "position",
  "matchesSpellings",
  "isEntity",
  "isTrendOnly"))
private[firesteel] final case class CategoryEncoding(
    name: String,
    kind: CategoryKind,
    categories: IndexedSeq[String],
    hasRare: Boolean,
    hasTable: Boolean,
    position: Option[Int] = None,
    matchesSpellings: Boolean = false,
    isEntity: Boolean = false,
    isTrendOnly: Boolean = false)
    extends ColumnEncoding {

  /** The slot of null, which is 0 if null is not among the categories. */
  private val nullSlot: Int = categories.indexOf(null) + 1

  /** If no row had slot 0, its weights would stay untrained and only add noise, so it has no input. */
  private val firstSlot: Int = if (hasRare) 0 else 1

  @transient
  private lazy val slotOf: java.util.Map[UTF8String, Integer] = CategoryEncoding.slotsOf(categories)

  /** The slots by normalised spelling. Where categories share one, the most frequent wins. */
  @transient
  private lazy val slotOfSpelling: Map[String, Int] =
    categories.indices.reverse.filter(categories(_) != null)
      .map(at => Spelling.normalised(categories(at)) -> (at + 1)).toMap

  def isProse: Boolean = kind == ColumnKind.Prose
  def slotCount: Int = 1 + categories.length

  override def places: Int = 0
  override def plain: Int = if (hasTable || isTrendOnly) 0 else slotCount - firstSlot
  override def trended: Int = if (isTrendOnly) 1 else 0

  /** The slots of a cell's values. They are doubles, as all values of an `Example` are. */
  def slots(row: InternalRow, position: Int, unseen: Option[UnseenCategories]): Array[Double] = {
    val all = slotsIn(row, position)
    if (unseen.nonEmpty) for (at <- all.indices) if (all(at) == 0) unseen.get.count()
    all
  }

  /** One slot for a single category or for a null cell, and one for each element of a list. */
  private def slotsIn(row: InternalRow, position: Int): Array[Double] =
    if (row.isNullAt(position)) Array(nullSlot.toDouble)
    else if (!kind.isList) Array(slot(row.getUTF8String(position)))
    else {
      val list = row.getArray(position)
      val all = new Array[Double](list.numElements())
      for (at <- all.indices) {
        all(at) = if (list.isNullAt(at)) nullSlot.toDouble else slot(list.getUTF8String(at))
      }
      all
    }

  /** One-hot encodes the `slots` into `row`, which must hold zeros. */
  def write(slots: Array[Double], row: Array[Double], firstPlain: Int): Unit = {
    var at = 0
    while (at < slots.length) {
      if (slots(at) >= firstSlot) row(firstPlain + slots(at).toInt - firstSlot) = 1.0
      at += 1
    }
  }

  /** A category's slot. The exact spelling is tried first, because that takes no conversion. */
  private def slot(category: UTF8String): Double = {
    val exact = slotOf.get(category)
    if (exact != null) exact.doubleValue
    else if (!matchesSpellings || category.numBytes > FrequentCategories.MaxBytes) 0
    else slotOfSpelling.getOrElse(Spelling.normalised(category.toString), 0).toDouble
  }
}

private[firesteel] object CategoryEncoding {

  /** Maps each value but null to its position plus 1, in the form in which Spark holds strings. */
  private[encoding] def slotsOf(values: IndexedSeq[String]): java.util.Map[UTF8String, Integer] = {
    val slots = new java.util.HashMap[UTF8String, Integer](2 * values.length)
    for (at <- values.indices if values(at) != null)
      slots.put(UTF8String.fromString(values(at)), at + 1)
    slots
  }
}

/**
 * Encodes a text as the mean of its terms' naive Bayes scores, which `Vocabulary` has counted. A
 * term that is not among the `terms` scores 0.
 *
 * @param scores `width` scores for each term in turn
 * @param outOfFold the scores that the training rows of each fold read. A model does not keep them.
 */
@JsonIncludeProperties(Array("name", "kind", "terms", "width", "scores"))
private[firesteel] final case class TermScores(
    name: String,
    kind: CategoryKind,
    terms: IndexedSeq[String],
    width: Int,
    scores: Array[Float],
    outOfFold: IndexedSeq[Array[Float]] = Vector.empty)
    extends ColumnEncoding {
  override def places: Int = 0
  override def plain: Int = width

  @transient
  private lazy val slotOf: java.util.Map[UTF8String, Integer] = CategoryEncoding.slotsOf(terms)

  /** `cell` is a struct of the text's terms and of the row's fold, which is -1 outside training. */
  def write(cell: InternalRow, row: Array[Double], firstPlain: Int): Unit =
    if (!cell.isNullAt(0)) {
      val (text, fold) = (cell.getArray(0), cell.getInt(1))
      val table = if (fold < 0) scores else outOfFold(fold)
      val count = text.numElements()
      for (index <- 0 until count) {
        val slot = slotOf.get(text.getUTF8String(index))
        if (slot != null) {
          val first = (slot.intValue - 1) * width
          for (at <- 0 until width) row(firstPlain + at) += table(first + at).toDouble / count
        }
      }
    }
}

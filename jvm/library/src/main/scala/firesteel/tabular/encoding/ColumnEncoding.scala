package firesteel.tabular.encoding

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

/** How one column of a table reaches the network. */
private[firesteel] sealed trait ColumnEncoding extends Serializable {
  def name: String
  def kind: ColumnKind

  /** How many places it gives, each of which the network embeds. */
  def places: Int

  /** How many values it gives that the network takes as they are. */
  def plain: Int

  /** How many of its numbers a trend follows. */
  def trended: Int = 0
}

/**
 * One of a cell's numbers: its scale, unless it was constant, and whether it was ever missing.
 *
 * @param trendRange if a trend follows it, the range beyond which the network sees no change
 */
private[firesteel] final case class NumberPart(
    scale: Option[NumberScale],
    flagsMissing: Boolean,
    trendRange: Option[NumberRange] = None)

/** @param isSized whether every list had as many numbers, which all must then have */
private[firesteel] final case class NumberEncoding(
    name: String,
    kind: NumberKind,
    parts: IndexedSeq[NumberPart],
    isSized: Boolean)
    extends ColumnEncoding {
  override val places: Int = parts.count(_.scale.exists(_.isEmbedded))
  override val plain: Int = parts.count(_.scale.nonEmpty) + parts.count(_.flagsMissing)
  override val trended: Int = parts.count(_.trendRange.nonEmpty)

  /** A missing number counts as the median. `cell` is null for a null. */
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
      if (part.scale.nonEmpty) {
        val scale = part.scale.get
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

  def writeTrend(cell: Array[Double], row: Array[Double], first: Int): Unit = {
    var value = first
    for (at <- parts.indices if parts(at).trendRange.nonEmpty) {
      row(value) = parts(at).trendRange.get.place(numberAt(cell, at))
      value += 1
    }
  }

  private def isMissing(cell: Array[Double], at: Int): Boolean =
    cell == null || at >= cell.length || cell(at).isNaN

  private def numberAt(cell: Array[Double], at: Int): Double =
    if (isMissing(cell, at)) parts(at).scale.get.median else NumbersReader.bounded(cell(at)) + 0.0
}

/**
 * Slot 0 is for all that is rare or new. Then come the `categories`, of which one may be null.
 *
 * @param hasRare whether any training row had slot 0
 * @param hasTable whether a slot names a row of an embedding table, and not a plain value
 * @param position for a category inside a vector, where it lies
 * @param matchesSpellings whether an unknown string may be another spelling of a known one
 * @param isEntity whether it names the rows' groups, and so chooses between two ensembles
 */
private[firesteel] final case class CategoryEncoding(
    name: String,
    kind: CategoryKind,
    categories: IndexedSeq[String],
    hasRare: Boolean,
    hasTable: Boolean,
    position: Option[Int] = None,
    matchesSpellings: Boolean = false,
    isEntity: Boolean = false)
    extends ColumnEncoding {
  private val nullSlot: Int = categories.indexOf(null) + 1

  /** Weights that no row has trained would only add noise, so such a slot has no value. */
  private val firstSlot: Int = if (hasRare) 0 else 1

  @transient
  private lazy val slotOf: java.util.Map[UTF8String, Integer] = {
    val slots = new java.util.HashMap[UTF8String, Integer](2 * categories.length)
    for (at <- categories.indices if categories(at) != null) {
      slots.put(UTF8String.fromString(categories(at)), at + 1)
    }
    slots
  }

  /** Of several spellings, the most frequent wins. */
  @transient
  private lazy val slotOfSpelling: Map[String, Int] =
    categories.indices.reverse.filter(categories(_) != null)
      .map(at => Spelling.normalised(categories(at)) -> (at + 1)).toMap

  def isProse: Boolean = kind == ColumnKind.Prose
  def slotCount: Int = 1 + categories.length

  override def places: Int = 0
  override def plain: Int = if (hasTable) 0 else slotCount - firstSlot

  /** A cell's slots, as doubles, in which ids travel. */
  def slots(row: InternalRow, position: Int, unseen: Option[UnseenCategories]): Array[Double] = {
    val all = slotsIn(row, position)
    if (unseen.nonEmpty) for (at <- all.indices) if (all(at) == 0) unseen.get.count()
    all
  }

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

  /** A one for each of the slots, among zeros. */
  def write(slots: Array[Double], row: Array[Double], firstPlain: Int): Unit = {
    var at = 0
    while (at < slots.length) {
      if (slots(at) >= firstSlot) row(firstPlain + slots(at).toInt - firstSlot) = 1.0
      at += 1
    }
  }

  private def slot(category: UTF8String): Double = {
    val exact = slotOf.get(category)
    if (exact != null) exact.doubleValue
    else if (!matchesSpellings || category.numBytes > FrequentCategories.MaxBytes) 0
    else slotOfSpelling.getOrElse(Spelling.normalised(category.toString), 0).toDouble
  }
}

package firesteel.tabular.statistics

import scala.collection.mutable

import org.apache.commons.math3.stat.correlation.PearsonsCorrelation
import org.apache.spark.ml.attribute.{Attribute, BinaryAttribute, NominalAttribute}

import firesteel.Messages

/**
 * Finds the columns that give the label away, which are inputs only if the user names them. A
 * column that is the label under another name is left out, and one from which a regressor's label
 * seems to be computed makes the fit fail.
 */
private[firesteel] object LabelLeaks {

  /** With fewer rows of each class, a column may match the label by chance. */
  private val MinRowsPerClass: Int = 3
  private val MinRows: Int = 10

  /** The mean number of values, such as `yes` and `Yes`, that may stand for one class. */
  private val MaxSpellings: Int = 8

  /** With fewer values, a column may rise with the label by chance. */
  private val MinValues: Int = 20

  /**
   * The columns to leave out, because they are the label under another name. If that would leave no
   * column and all of them are numbers, the label simply follows from them, and none is left out.
   *
   * @param distinctValues how many different strings a column has, where that is known. Those that
   *   differ only in spelling count as one
   */
  def in(
      sample: RowSample,
      label: TableColumn,
      distinctValues: TableColumn => Option[Int]): Seq[TableColumn] = {
    val classes = RowGroups.of(sample.labels.head)
    val hasRows = sample.counts.sum >= MinRows.max(MinRowsPerClass * classes.count)
    val isBinned = hasBins(label)
    def isLabelRenamed(feature: Feature): Boolean =
      if (!sample.hasClasses) feature.isNumber && sample.labels.exists(isCopy(feature.values, _))
      else hasRows && (isOneToOne(feature.values, classes, distinctValues(feature.column)) ||
        (isBinned && feature.isNumber && isCutInto(classes, feature)))
    val found = if (classes.count > 1) sample.features.filter(isLabelRenamed) else Nil
    if (found.length == sample.features.length) {
      require(
        found.forall(_.isNumber),
        s"The table has no column to learn from but ${Messages.listed(found.map(_.name))}, which " +
          "is the label under another name. Add columns or, if it is known before the label is, " +
          "name it in inputCols.")
      Nil
    } else {
      val inLists = found.filter(_.position.nonEmpty)
      require(
        inLists.isEmpty,
        s"Element ${inLists.head.position.get} of the column '${inLists.head.name}' is the label " +
          "under another name, and would give the answer away. Assemble the column without it " +
          "or, if it is known before the label is, name the columns in inputCols.")
      if (!sample.hasClasses) refuseTransforms(sample.copy(features = sample.features.diff(found)))
      found.map(_.column)
    }
  }

  /**
   * Refuses a number of which the label is a rising or falling function, as `log(price)` is of
   * `price`. It may be the label's source or its true cause, and only the user can know which.
   */
  private def refuseTransforms(sample: RowSample): Unit = for (label <- sample.labels) {
    val values = RowGroups.of(label)
    val (sources, others) = sample.features.partition { feature =>
      values.count >= MinValues && feature.isNumber && isCutInto(values, feature)
    }
    // A total that only ever grows is such a function of its time, and of every other such total.
    val isSeries = sources.exists { feature =>
      val hasOneRowEach = feature.groups.count == sample.size
      feature.isTime ||
      (hasOneRowEach && (feature.isSerialNumber(sample.share) || isEvenlySpaced(feature.values)))
    }
    // A straight line beside columns that say nothing of the label leaves nothing else to learn.
    def isOnlyRule: Boolean = sources.forall(source =>
      new PearsonsCorrelation().correlation(source.filled, label).abs > 1 - 1e-9) && {
      val similarity = new LabelSimilarity(sample.copy(labels = Vector(label)))
      // A column says nothing unless it clearly explains 2% of the label's variance.
      others.map(other => similarity.of(other.groups)).forall { alike =>
        !alike.autocorrelation.exceeds(0.02) && !alike.groupEffect.exceeds(0.02)
      }
    }
    require(
      sources.isEmpty || others.forall(_.groups.count == 1) || isSeries || isOnlyRule,
      "The label rises or falls exactly with " +
        s"${Messages.listed(sources.map(_.name).distinct)}, so it seems to be computed from " +
        "that, which would give the answer away. Drop that column or, if it is known before the " +
        "label is, name the columns to learn from in inputCols.")
  }

  /** Whether the values lie on a grid, as years or the months of a decimal year do. */
  private def isEvenlySpaced(values: Array[Double]): Boolean = {
    val sorted = values.clone()
    java.util.Arrays.sort(sorted)
    val gap = (sorted.last - sorted.head) / (sorted.length - 1)
    (1 until sorted.length).forall(at => (sorted(at) - sorted(at - 1) - gap).abs <= gap / 5)
  }

  /** Whether Spark's metadata says that a `Binarizer` or a `Bucketizer` has made the label. */
  private def hasBins(label: TableColumn): Boolean = label.found.isNumeric &&
    (Attribute.fromStructField(label.found.field) match {
      case nominal: NominalAttribute => nominal.isOrdinal.contains(true)
      case other => other.isInstanceOf[BinaryAttribute]
    })

  /**
   * Whether the label could have been made by cutting `number` into ranges: the rows of each label
   * cover one range, which overlaps no other. With many labels, the ranges must also lie in the
   * labels' order or its reverse. A fifth of the labels may have only missing numbers.
   */
  private def isCutInto(labels: RowGroups, number: Feature): Boolean = {
    val lows = Array.fill(labels.count)(Double.PositiveInfinity)
    val highs = Array.fill(labels.count)(Double.NegativeInfinity)
    for (row <- number.values.indices) if (!number.values(row).isNaN) {
      val group = labels.ofRow(row)
      lows(group) = math.min(lows(group), number.values(row))
      highs(group) = math.max(highs(group), number.values(row))
    }
    // The labels that have any number at all.
    val present = lows.indices.filter(group => lows(group) <= highs(group))
    def isRising(order: IndexedSeq[Int]): Boolean =
      (1 until order.length).forall(at => highs(order(at - 1)) < lows(order(at)))
    present.length >= 0.8 * labels.count && (
      if (labels.count < MinValues) isRising(present.sortWith(lows(_) < lows(_)))
      else isRising(present) || isRising(present.reverse))
  }

  /** The warning that names the columns which are left out. */
  def warning(recodings: Seq[TableColumn]): String =
    "These columns are the label under another name, and are left out: " +
      s"${Messages.listed(recodings.map(_.found.name))}. To learn from one, name it in inputCols."

  /** Whether `values` equal the label, up to the rounding of a cast to float. */
  private def isCopy(values: Array[Double], label: Array[Double]): Boolean =
    values.indices.forall(row => (values(row) - label(row)).abs <= 1e-7 * label(row).abs)

  /**
   * Whether values and classes match one to one: each value occurs in a single class, and there are
   * as many values as classes that have one. Up to a fifth of the values may be missing.
   */
  private def isOneToOne(
      values: Array[Double],
      classes: RowGroups,
      distinct: Option[Int]): Boolean = {
    val classOf = mutable.Map.empty[Double, Int]
    def agrees(row: Int): Boolean = values(row).isNaN ||
      (classOf.getOrElseUpdate(values(row), classes.ofRow(row)) == classes.ofRow(row) &&
        classOf.size <= MaxSpellings * classes.count)
    values.indices.forall(agrees) && {
      val present = classOf.values.toSet.size
      val count = distinct.getOrElse(classOf.size)
      // If some classes have no value, their rows must be the only ones with nulls.
      if (present == classes.count) count == present && values.count(_.isNaN) <= values.length / 5
      else count == present && values.indices.filter(values(_).isNaN).map(classes.ofRow).toSet ==
        (0 until classes.count).toSet -- classOf.values
    }
  }
}

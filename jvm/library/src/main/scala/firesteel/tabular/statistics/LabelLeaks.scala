package firesteel.tabular.statistics

import scala.collection.mutable

import firesteel.Messages

/** Finds columns that must not be inputs unless the user names them. */
private[firesteel] object LabelLeaks {

  /** With fewer rows of each class, a column may match the label by chance. */
  private val MinRowsPerClass: Int = 3
  private val MinRows: Int = 10
  private val MaxSpellings: Int = 8

  /**
   * The columns that are the label under another name. Where only numbers are there to learn from,
   * the label may simply follow from them.
   *
   * @param valuesIn how many values a column has, if several of its strings may spell one
   */
  def recodings(sample: RowSample, valuesIn: TableColumn => Option[Int]): Seq[TableColumn] = {
    val classes = RowGroups.of(sample.labels.head)
    val hasRows = sample.counts.sum >= MinRows.max(MinRowsPerClass * classes.count)
    def recodes(feature: Feature): Boolean =
      if (!sample.hasClasses) feature.isNumber && sample.labels.exists(isCopy(feature.values, _))
      else hasRows && pairsOff(feature.values, classes, valuesIn(feature.column))
    val found = if (classes.count > 1) sample.features.filter(recodes) else Nil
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
      found.map(_.column)
    }
  }

  def warning(recodings: Seq[TableColumn]): String =
    s"These columns are the label under another name, and are left out: " +
      s"${Messages.listed(recodings.map(_.found.name))}. To learn from one, name it in inputCols."

  /** A cast to float keeps it a copy. */
  private def isCopy(values: Array[Double], label: Array[Double]): Boolean =
    values.indices.forall(row => (values(row) - label(row)).abs <= 1e-7 * label(row).abs)

  /** Whether each value has one class, and each class one value. A few may be missing. */
  private def pairsOff(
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
      // One class may also be the one that has the nulls.
      if (present == classes.count) count == present && values.count(_.isNaN) <= values.length / 5
      else count == present && values.indices.filter(values(_).isNaN).map(classes.ofRow).toSet ==
        (0 until classes.count).toSet -- classOf.values
    }
  }
}

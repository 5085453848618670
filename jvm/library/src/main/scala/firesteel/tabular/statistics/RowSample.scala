package firesteel.tabular.statistics

import org.apache.spark.sql.Column

/**
 * One column of a [[RowSample]], or one `position` of a column of lists.
 *
 * @param values a value for each sampled row, with NaN for a missing one. A category is represented
 *   by its digest: the number that its digits spell, or else a negative hash.
 * @param buckets for a number, its distribution in the whole table
 */
private[firesteel] final class Feature(
    val column: TableColumn,
    val position: Option[Int],
    val values: Array[Double],
    val buckets: Option[Buckets]) {
  def name: String = column.found.name
  def isNumber: Boolean = buckets.nonEmpty

  /** The expression that gives this feature's values in the whole table. */
  def selected: Column = position.fold(column.selected)(column.element)

  /** The lengths of a time's cycles, such as the week. Any other feature has none. */
  def periods: Seq[Double] = column.kind match {
    case kind: NumberKind => kind.periods
    case _ => Nil
  }

  def isTime: Boolean = periods.nonEmpty

  /** Whether it holds whole numbers with few gaps. The sample has this `share` of the table's rows. */
  def isSerialNumber(share: Double): Boolean = buckets.exists { all =>
    val isDense = all.range < 2 * groups.count / share
    column.kind == ColumnKind.Number && all.lows.forall(_.isWhole) && isDense
  }

  /**
   * Whether it holds whole numbers that each recur in many rows, as the numbers of shops do. One of
   * 16 digits cannot be, since its digest would be a hash.
   */
  def mayBeCode: Boolean = column.kind == ColumnKind.Number && buckets.exists { all =>
    all.varies && all.least >= 0 && all.greatest < 1e15 && all.lows.forall(_.isWhole)
  } && groups.count <= values.length / Feature.MinRowsPerSeries

  /** This number, read as a category. */
  def asCode: Feature = new Feature(column.copy(kind = ColumnKind.Code), None, values, None)

  /** A number's values, with its median for the missing ones. */
  lazy val filled: Array[Double] = {
    val median = buckets.filter(_.size > 0).fold(0.0)(_.quantile(0.5))
    val all = values.clone()
    for (row <- all.indices if all(row).isNaN) all(row) = median
    all
  }

  /** The rows grouped by value. Numbers come in rising order, and categories in a random one. */
  lazy val groups: RowGroups = if (isNumber) RowGroups.of(values) else shuffledGroups

  /** The rows grouped by value, with the groups in a random order. */
  lazy val shuffledGroups: RowGroups = RowGroups.of(values.map(scrambled))

  /** A hash of the value, which keeps equality but not order. */
  private def scrambled(value: Double): Double =
    ColumnSurvey.digestOf(ColumnSurvey.hashOf(Array(value)))
}

private[firesteel] object Feature {

  /** The mean rows that each of a feature's values needs, if it is to name a series such as a shop. */
  val MinRowsPerSeries: Int = 30
}

/**
 * A random sample of a table's distinct rows, which [[TableSurvey]] draws and the driver holds. It
 * is searched for entities that have several rows, for drift of the label over time, and for
 * trends.
 *
 * @param labels the values of each numeric target or, for classes, one array of their digests
 * @param counts how many copies of each row the table has
 * @param share the share of the table's distinct rows that are in the sample
 */
private[firesteel] final case class RowSample(
    features: IndexedSeq[Feature],
    labels: IndexedSeq[Array[Double]],
    hasClasses: Boolean,
    counts: Array[Long],
    share: Double) {
  def size: Int = counts.length

  /** This sample with only the features of these `columns`. */
  def keeping(columns: Seq[TableColumn]): RowSample = {
    val kept = columns.map(_.found).toSet
    copy(features = features.filter(feature => kept(feature.column.found)))
  }

  /**
   * The `count` features that each explain most of a numeric label by themselves, in their own
   * order. Those that are `required` come before all others.
   */
  def strongest(count: Int, required: Feature => Boolean = _ => false): IndexedSeq[Feature] =
    if (features.length <= count) features
    else {
      val similarity = new LabelSimilarity(this)
      def explained(feature: Feature): Double =
        if (required(feature)) Double.PositiveInfinity
        else if (feature.isNumber) similarity.byLine(feature.groups)
        else similarity.of(feature.groups).groupEffect.value
      val ranked = features.map(feature => feature -> explained(feature)).sortWith(_._2 > _._2)
      features.filter(ranked.take(count).map(_._1).toSet)
    }
}

private[firesteel] object RowSample {

  /**
   * Builds the sample from the rows' digests.
   *
   * @param surveys the label's and then the columns', each with the index at which its digest
   *   starts
   */
  def apply(
      digests: DistinctSample[Array[Double]],
      surveys: IndexedSeq[(ColumnSurvey, Int)],
      columns: IndexedSeq[TableColumn]): RowSample = {
    val items = digests.items
    val rows = items.map(_.value).toArray
    def valuesAt(place: Int): Array[Double] = {
      val values = new Array[Double](rows.length)
      for (row <- rows.indices) values(row) = rows(row)(place)
      values
    }

    // A number is one feature, and a short list is one for each position. Any other column is the
    // one feature of its digest. A list's digest holds a hash, and then its first numbers.
    val features = columns.zip(surveys.tail).flatMap {
      case (column, (survey: NumberSurvey, start)) if !column.kind.isList =>
        survey.buckets.take(1).map(all => new Feature(column, None, valuesAt(start), Some(all)))
      case (column, (survey: NumberSurvey, start)) if survey.size < survey.digestSize =>
        val nominal = TableColumn.nominalPositions(column, columns)
        survey.buckets.zipWithIndex.collect {
          case (all, at) if !nominal(at) =>
            new Feature(column, Some(at), valuesAt(start + 1 + at), Some(all))
        }
      case (column, (_, start)) => Seq(new Feature(column, column.position, valuesAt(start), None))
    }
    // The digest of a list starts with its hash, which is no target.
    val labels = surveys.head._1 match {
      case list: NumberSurvey if list.digestSize > 1 => 1 to list.size.min(list.digestSize - 1)
      case _ => 0 to 0
    }
    val hasClasses = surveys.head._1.isInstanceOf[ClassSurvey]
    RowSample(features, labels.map(valuesAt), hasClasses, items.map(_.count).toArray, digests.share)
  }
}

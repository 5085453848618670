package firesteel.tabular.encoding

import org.apache.spark.sql.DataFrame

import firesteel.tabular.statistics.{
  CategoryKind,
  CategorySurvey,
  ColumnKind,
  ColumnSurvey,
  Entity,
  EntitySearch,
  Estimate,
  Feature,
  LabelLeaks,
  LabelSimilarity,
  PanelSearch,
  RowGroups,
  RowSample,
  Spelling,
  TableColumn,
  TableSurvey,
  Terms
}

/**
 * Which decisions the user's params leave to the fit, and the columns that they name.
 *
 * @param inputs whether the fit may leave out columns that give the label away
 * @param texts whether it may read strings as prose
 * @param split whether it may choose to validate by group or by time
 * @param categorical the paths of the columns in `categoricalCols`
 * @param group the path of the `groupCol`
 * @param time the path of the `timeCol`
 */
private[firesteel] final case class OpenChoices(
    inputs: Boolean,
    texts: Boolean,
    split: Boolean,
    categorical: Set[Seq[String]],
    group: Option[Seq[String]],
    time: Option[Seq[String]])

/**
 * The conclusions from the first pass over a table: which columns to read and as what, and whether
 * the rows depend on each other through entities or through time. An entity is a thing with several
 * rows, such as a customer. `TabularEstimator` chooses the validation folds and the encodings from
 * this.
 *
 * @param asFormat2 whether the fit resumes a checkpoint of the older format 2. The release that
 *   wrote it drew none of these conclusions, so they are skipped
 */
private[firesteel] final class TableAnalysis(
    table: DataFrame,
    val label: TableColumn,
    surveyed: IndexedSeq[TableColumn],
    val survey: TableSurvey,
    open: OpenChoices,
    val asFormat2: Boolean,
    warn: String => Unit) {
  import TableAnalysis._

  val rows: Long = survey.rows

  /** What identifies a column, whichever kind it is read as. */
  private def keyOf(column: TableColumn): (Seq[String], Option[Int]) =
    column.found.path -> column.position

  private val surveys = surveyed.map(keyOf).zip(survey.columns).toMap

  /** The statistics that the first pass has gathered about a column. */
  def surveyOf(column: TableColumn): ColumnSurvey = surveys(keyOf(column))

  /** The sampled rows, with all columns. Without features, it leads to no conclusions. */
  private val wholeSample: RowSample = {
    val all = survey.sample(surveyed)
    if (asFormat2) all.copy(features = Vector.empty) else all
  }

  /** How many values a column of strings has if their spelling is ignored, where that is known. */
  private def distinctStringsIn(column: TableColumn): Option[Int] = surveyOf(column) match {
    case seen: CategorySurvey if column.kind == ColumnKind.Text && seen.sample.share == 1 =>
      Some(seen.sample.items.map(item => Spelling.normalised(item.value)).distinct.length)
    case _ => None
  }

  /** The columns that are left once those that give the label away are dropped. */
  private val kept: IndexedSeq[TableColumn] = {
    val leaks = if (open.inputs) LabelLeaks.in(wholeSample, label, distinctStringsIn) else Nil
    if (leaks.nonEmpty) warn(LabelLeaks.warning(leaks))
    surveyed.filterNot(leaks.contains)
  }

  private val sample: RowSample = wholeSample.keeping(kept)

  private lazy val similarity = new LabelSimilarity(sample)

  /** The columns of strings that the user has not declared to be categories. */
  private val strings: Seq[(TableColumn, CategorySurvey)] = kept.zip(kept.map(surveyOf)).collect {
    case (column @ TableColumn(found, ColumnKind.Text, _), seen: CategorySurvey)
        if !asFormat2 && !open.categorical(found.path) => column -> seen
  }

  // Numbers and dates that arrive as strings are refused here, before any slower search.
  NumbersAsText.check(
    strings,
    isUntyped = (label +: surveyed).forall(_.kind == ColumnKind.Text),
    column => similarity.of(RowGroups.of(sample.features.find(_.column == column).get.values)))

  /**
   * The time along which the label is most autocorrelated, overall or else within series such as
   * shops. Only the first few times and series are tried in pairs, to bound the work.
   */
  private val drift: Option[(Feature, Estimate)] = {
    val times = if (open.split) sample.features.filter(_.isTime) else Nil
    def strongest(drifts: Seq[(Feature, Estimate)]): Option[(Feature, Estimate)] =
      drifts.sortWith(_._2.value > _._2.value).headOption
    val overall = times.map(time => time -> similarity.of(time.groups).autocorrelation)
    strongest(overall.filter(_._2.exceeds(MinDrift))).orElse(strongest(for {
      time <- times.take(MaxTimes)
      series <- sample.features.filter(isSeriesName).take(MaxSeries)
      within <- similarity.driftWithin(series, time)
    } yield time -> within))
  }

  /** Whether the feature could name many series with many rows each, as a shop does. */
  private def isSeriesName(feature: Feature): Boolean =
    if (feature.isNumber) feature.mayBeCode
    else feature.groups.count <= sample.size / Feature.MinRowsPerSeries

  /** The date or timestamp along which the label was found to drift. */
  val driftingTime: Option[Feature] = drift.map(_._1)

  /** Whether `feature` is a date, a timestamp or the `timeCol`. */
  def isTime(feature: Feature): Boolean = feature.isTime || isTimeCol(feature)

  private def isTimeCol(feature: Feature): Boolean = open.time.contains(feature.column.found.path)

  private lazy val search = new EntitySearch(sample, similarity)

  /** Whether entities are looked for. A `timeCol` chooses the folds, but says nothing of entities. */
  private val seeksEntities: Boolean = open.split || (open.time.nonEmpty && open.group.isEmpty)

  /** Whether the entities are other things than the periods of the time that validation follows. */
  private def isNoTime(found: Entity): Boolean =
    !found.key.exists(feature => driftingTime.contains(feature) || isTimeCol(feature))

  private val withManyRows: Option[Entity] =
    if (seeksEntities) search.withManyRows.find(isNoTime) else None

  /** The entities with few rows, which validation keeps together, unless time matters more. */
  val heldOutEntity: Option[Entity] =
    if (!open.split) None
    else {
      def outweighsTime(found: Entity): Boolean = drift.forall(_._2.value < found.strength)
      def inPanel: Option[Entity] =
        if (withManyRows.isEmpty) new PanelSearch(sample, allRows).entity else None
      search.withFewRows.headOption.orElse(if (drift.isEmpty) inResiduals.headOption else None)
        .filter(isNoTime).filter(outweighsTime).orElse(inPanel.filter(outweighsTime))
    }

  /** A sample that holds every row of these columns. It takes a pass over the table. */
  private def allRows(wanted: Seq[TableColumn]): RowSample = {
    val some = kept.filter(column => wanted.exists(_.found == column.found))
    TableSurvey.of(table, label, some, sampledRows = Some(rows.min(1 << 29).toInt)).sample(some)
  }

  /**
   * The entities that validation does not hold out: those with many rows, which are taken to
   * return, or else those with an id whose rows are validated by time. Only one column can choose
   * between a model's two ensembles, and an id of the `heldOutEntity` comes first.
   */
  val returningEntity: Option[Entity] = {
    val followsTime = seeksEntities && heldOutEntity.isEmpty && (drift ++ open.time).nonEmpty
    def isNamed(found: Entity): Boolean = found.id.nonEmpty && isNoTime(found)
    def withFewRows: Option[Entity] =
      if (followsTime) search.withFewRows.find(isNamed).orElse(inResiduals.find(isNamed)) else None
    withManyRows.orElse(withFewRows).filter(_ => heldOutEntity.forall(_.id.isEmpty))
  }

  /** The feature that names entities of either kind. */
  private val idFeature: Option[Feature] = returningEntity.orElse(heldOutEntity).flatMap(_.id)

  /** The sampled rows by entity or by the `groupCol`, if validation holds out whole groups. */
  def heldOutGroups: Option[RowGroups] = survey.sampledGroups.orElse(heldOutEntity.map(_.groups))

  /**
   * Looks for entities in what simple curves leave of a numeric label. Other columns may explain so
   * much of it that its entities' share seems small.
   */
  private lazy val inResiduals: Seq[Entity] =
    if (sample.hasClasses || sample.size == 0) Nil
    else {
      val residuals = sample.copy(labels = Vector(AdditiveModel.residuals(sample)))
      val search = new EntitySearch(residuals, new LabelSimilarity(residuals))
      search.withFewRows.filter(_.strength >= MinLeakInResiduals)
    }

  /** Whether the column is the entities' id or the `groupCol`. */
  private def namesGroups(column: TableColumn): Boolean =
    idFeature.exists(id => keyOf(id.column) == keyOf(column)) ||
      open.group.contains(column.found.path)

  /**
   * Whether the number that names the entities also means an amount, as a shop's area does, or an
   * order that the label follows, as the number of a week does.
   */
  private val idIsAmount: Boolean = idFeature.exists { id =>
    id.isNumber && (!id.isSerialNumber(sample.share) || similarity.followsOrder(id.groups))
  }

  /** The columns to read. An id that is also an amount is there twice, as a number and as a code. */
  val columns: IndexedSeq[TableColumn] = {
    val prose = strings.collect {
      case (column, seen) if open.texts && Terms.areProse(seen) => column
    }
    kept.flatMap { column =>
      if (prose.contains(column)) Seq(column.copy(kind = ColumnKind.Prose))
      else if (column.kind != ColumnKind.Number || !namesGroups(column)) Seq(column)
      else Seq(column).filter(_ => idIsAmount) :+ column.copy(kind = ColumnKind.Code)
    }
  }

  /** The input that names the groups. */
  val entityId: Option[TableColumn] = columns.find { column =>
    namesGroups(column) && column.kind.isInstanceOf[CategoryKind] && !column.kind.isList
  }

  /** The sample from which trends are fit. In it, a number that is only an id is a category. */
  lazy val trendSample: RowSample = sample.copy(features = sample.features.map { feature =>
    val isId =
      feature.isNumber && !idIsAmount && entityId.map(keyOf).contains(keyOf(feature.column))
    if (isId) feature.asCode else feature
  })

  /** The input column that orders the rows when validation uses the latest ones. */
  def forecastTime: Option[Feature] = driftingTime.orElse {
    trendSample.features.find(feature => isTimeCol(feature) && feature.buckets.exists(_.varies))
  }
}

private object TableAnalysis {

  /** The label drifts if neighbouring times share this much of its variance. */
  private val MinDrift: Double = 0.1

  /** How many times, and how many columns that could name series, are tried in pairs. */
  private val MaxTimes: Int = 4
  private val MaxSeries: Int = 8

  /** The share of the residuals' variance that entities must explain. */
  private val MinLeakInResiduals: Double = 0.3
}

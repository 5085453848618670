package firesteel.tabular.encoding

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
 * @param predictsSpread whether the model gives probabilities or quantiles, and not only a number
 */
private[firesteel] final case class OpenChoices(
    inputs: Boolean,
    texts: Boolean,
    split: Boolean,
    categorical: Set[Seq[String]],
    group: Option[Seq[String]],
    time: Option[Seq[String]],
    predictsSpread: Boolean)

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
    val label: TableColumn,
    surveyed: IndexedSeq[TableColumn],
    val survey: TableSurvey,
    open: OpenChoices,
    val asFormat2: Boolean,
    warn: String => Unit) {
  val rows: Long = survey.rows

  /** What identifies a column, whichever kind it is read as. */
  private def keyOf(column: TableColumn): (Seq[String], Option[Int]) =
    column.found.path -> column.position

  private val surveys = surveyed.map(keyOf).zip(survey.columns).toMap

  def surveyOf(column: TableColumn): ColumnSurvey = surveys(keyOf(column))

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
    strongest(overall.filter(_._2.exceeds(0.1))).orElse(strongest(for {
      time <- times.take(4)
      series <-
        sample.features.filter(isSeriesName).take(8)
      within <- similarity.driftWithin(series, time)
    } yield time -> within))
  }

  /** Whether the feature could name many series with many rows each, as a shop does. */
  private def isSeriesName(feature: Feature): Boolean =
    if (feature.isNumber) feature.mayBeCode else feature.groups.count <= sample.size / 30

  /** The date or timestamp along which the label was found to drift. */
  val driftingTime: Option[Feature] = drift.map(_._1)

  /** Whether `feature` is a date, a timestamp or the `timeCol`. */
  def isTime(feature: Feature): Boolean = feature.isTime || isTimeCol(feature)

  private def isTimeCol(feature: Feature): Boolean = open.time.contains(feature.column.found.path)

  /** The entities that repeat in the rows, unless time matters more. */
  val entity: Option[Entity] =
    if (!open.split) None
    else {
      val search = new EntitySearch(sample, similarity)
      def isNoTime(found: Entity): Boolean = !driftingTime.exists(found.key.contains)
      def outweighsTime(found: Entity): Boolean = drift.forall(_._2.value < found.strength)
      search.withFewRows.orElse(entityInResiduals).filter(isNoTime).filter(outweighsTime).orElse {
        val returning = search.withManyRows.filter(isNoTime)
        if (returning.nonEmpty) returning.filter(needsSecondEnsemble)
        else new PanelSearch(sample, similarity).entity.filter(outweighsTime)
      }
    }

  /** Other columns may explain so much of a number that its entities' share of it seems small. */
  private def entityInResiduals: Option[Entity] =
    if (sample.hasClasses || sample.size == 0 || drift.nonEmpty) None
    else {
      val residuals = sample.copy(labels = Vector(AdditiveModel.residuals(sample)))
      val search = new EntitySearch(residuals, new LabelSimilarity(residuals))
      search.withFewRows.filter(_.strength >= 0.3)
    }

  /**
   * An unknown category reads the zero vector, towards which all embeddings decay, and so gets a
   * typical entity's number. That says nothing of the spread among entities, and it fails if the
   * network can also recognise them by other columns.
   */
  private def needsSecondEnsemble(returning: Entity): Boolean =
    open.predictsSpread || returning.hasFingerprint || returning.id.exists(_.isNumber)

  private def namesGroups(column: TableColumn): Boolean =
    entity.flatMap(_.id).exists(id => keyOf(id.column) == keyOf(column)) ||
      open.group.contains(column.found.path)

  /**
   * Whether the number that names the entities also means an amount, as a shop's area does, or an
   * order that the label follows, as the number of a week does.
   */
  private val idIsAmount: Boolean = entity.flatMap(_.id).exists { id =>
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

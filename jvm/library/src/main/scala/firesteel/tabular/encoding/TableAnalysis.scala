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
  RowGroups,
  RowSample,
  Spelling,
  TableColumn,
  TableSurvey,
  Terms
}

/**
 * What the user has left to the fit.
 *
 * @param inputs whether it may leave out columns that give the label away
 * @param texts whether it may read strings as prose
 * @param split whether it may validate by group or by time
 * @param categorical the paths of the columns in `categoricalCols`
 * @param group the path of the `groupCol`
 */
private[firesteel] final case class OpenChoices(
    inputs: Boolean,
    texts: Boolean,
    split: Boolean,
    categorical: Set[Seq[String]],
    group: Option[Seq[String]])

/**
 * What a table's first pass says of how to read it, and of how its rows depend on each other.
 *
 * @param asFormat2 whether to read it as a fit that wrote a checkpoint of format 2 did
 */
private[firesteel] final class TableAnalysis(
    val label: TableColumn,
    surveyed: IndexedSeq[TableColumn],
    val survey: TableSurvey,
    open: OpenChoices,
    val asFormat2: Boolean,
    warn: String => Unit) {
  val rows: Long = survey.rows

  private val whole: RowSample = {
    val all = survey.sample(surveyed)
    if (asFormat2) all.copy(features = Vector.empty) else all
  }

  /** How many values a column of strings has, apart from their spelling. */
  private def spellingsIn(column: TableColumn): Option[Int] =
    survey.columns(surveyed.indexOf(column)) match {
      case seen: CategorySurvey if column.kind == ColumnKind.Text && seen.sample.share == 1 =>
        Some(seen.sample.items.map(item => Spelling.normalised(item.value)).distinct.length)
      case _ => None
    }

  private val kept: IndexedSeq[Int] = {
    val recodings = if (open.inputs) LabelLeaks.recodings(whole, spellingsIn) else Nil
    if (recodings.nonEmpty) warn(LabelLeaks.warning(recodings))
    surveyed.indices.filterNot(at => recodings.contains(surveyed(at)))
  }

  val sample: RowSample = whole.keeping(kept.map(surveyed))

  /** One for each of the `columns`. */
  val surveys: IndexedSeq[ColumnSurvey] = kept.map(survey.columns)

  private lazy val similarity = new LabelSimilarity(sample)

  private val strings: Seq[(TableColumn, CategorySurvey)] =
    kept.map(surveyed).zip(surveys).collect {
      case (column @ TableColumn(found, ColumnKind.Text, _), seen: CategorySurvey)
          if !asFormat2 && !open.categorical(found.path) => column -> seen
    }

  NumbersAsText.check(
    strings,
    isUntyped = (label +: surveyed).forall(_.kind == ColumnKind.Text),
    column => similarity.of(RowGroups.of(sample.features.find(_.column == column).get.values)))

  private val drift: Option[(Feature, Estimate)] = {
    val times = if (open.split) sample.features.filter(_.isTime) else Nil
    val drifts = times.map(feature => feature -> similarity.of(feature.groups).autocorrelation)
    drifts.filter(_._2.exceeds(0.1)).sortWith(_._2.value > _._2.value).headOption
  }

  /** The time along which the label drifts. */
  val time: Option[Feature] = drift.map(_._1)

  /** The entities whose rows must share a fold, unless time matters more. */
  val entity: Option[Entity] =
    if (!open.split) None
    else new EntitySearch(sample, similarity).strongest.orElse(entityInResiduals).filter { found =>
      drift.forall { case (feature, by) =>
        !found.key.contains(feature) && found.strength > by.value
      }
    }

  /** Other columns may explain so much of a number that its entities' share seems small. */
  private def entityInResiduals: Option[Entity] =
    if (sample.hasClasses || sample.size == 0 || drift.nonEmpty) None
    else {
      val residuals = sample.copy(labels = Vector(AdditiveModel.residuals(sample)))
      new EntitySearch(
        residuals,
        new LabelSimilarity(residuals)).strongest.filter(_.strength >= 0.3)
    }

  private def namesGroups(column: TableColumn): Boolean =
    entity.exists(_.id.exists(id =>
      (id.found eq column.found) && id.position == column.position)) ||
      open.group.contains(column.found.path)

  val columns: IndexedSeq[TableColumn] = {
    val prose = strings.collect {
      case (column, seen) if open.texts && Terms.areProse(seen) => column
    }
    kept.map(surveyed).map { column =>
      if (prose.contains(column)) column.copy(kind = ColumnKind.Prose)
      else if (column.kind == ColumnKind.Number && namesGroups(column))
        column.copy(kind = ColumnKind.Code)
      else column
    }
  }

  /** The input that names the groups. */
  val entityId: Option[TableColumn] = columns.find { column =>
    namesGroups(column) && column.kind.isInstanceOf[CategoryKind] && !column.kind.isList
  }

  /** For trends, which an id does not have. */
  def sampleWithIdsAsCategories: RowSample = sample.copy(features = sample.features.map { feature =>
    if (!entityId.exists(id => (id.found eq feature.column.found) && id.position.isEmpty)) feature
    else new Feature(feature.column, None, feature.values, None)
  })
}

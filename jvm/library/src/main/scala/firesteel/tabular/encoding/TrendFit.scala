package firesteel.tabular.encoding

import scala.annotation.tailrec

import firesteel.tabular.statistics.{Buckets, Feature, NumberKind, RowGroups}

/**
 * What the sample says of one target's trend. Slopes are per training range of their number.
 *
 * @param shape a trend without slopes, which says whether it is relative and where it stops
 * @param byCategory for a number and a category, the slopes of that category's groups of rows
 * @param seasonal the times whose whole effect is a line and a season
 * @param absentSeasons the times and periods of short cycles that have no effect
 * @param rows the sampled rows that were fitted
 */
private[encoding] final case class TargetTrend(
    shape: Trend = Trend.Flat,
    slopes: Map[Feature, Slopes] = Map.empty,
    byCategory: Seq[(Feature, Feature, GroupSlopesFit)] = Nil,
    seasonal: Set[Feature] = Set.empty,
    absentSeasons: Set[(Feature, Double)] = Set.empty,
    rows: Array[Int] = Array.emptyIntArray)

/**
 * Finds the slopes with which a label continues beyond each number's training range, by fitting an
 * [[AdditiveModel]] to the sample. It fits one target, and [[Trends]] joins the results. A season
 * is a time's daily, weekly or yearly cycle.
 *
 * @param categories the features whose categories may have slopes of their own
 * @param codes whole numbers read as categories, which may have slopes in a time or a serial number
 * @param entities the sample's rows by entity, if the model is validated on new entities
 */
private[encoding] final class TrendFit(
    features: IndexedSeq[Feature],
    categories: Set[Feature],
    codes: Seq[Feature],
    allLabels: Array[Double],
    isTime: Feature => Boolean,
    entities: Option[RowGroups]) {
  import TrendFit._

  /** The rows to fit, without labels so far from all others that they would decide every slope. */
  private val rows: Array[Int] = {
    // The sample is in a random order, so its first rows are a random choice too.
    val needsAll = features.exists(_.isNumber) && categories.exists(_.groups.count > MaxRows / 16)
    val some = if (needsAll) allLabels else allLabels.take(MaxRows)
    val sorted = some.clone()
    java.util.Arrays.sort(sorted)
    // Labels are kept within ten times the distance from the 5th to the 95th percentile.
    val (low, high) = (sorted(some.length / 20), sorted(some.length - 1 - some.length / 20))
    some.indices.filter(row => (some(row) - (low + high) / 2).abs <= 10 * (high - low)).toArray
  }
  private val labels: Array[Double] = rows.map(allLabels)

  /** The fitted rows, grouped by each of the `codes`. */
  private lazy val codeGroups: Seq[(Feature, RowGroups)] =
    codes.map(code => code -> RowGroups.of(rows.map(code.values)))

  // The fits of the label and of its logarithm share these terms.
  private lazy val candidates: IndexedSeq[(Feature, AdditiveTerm)] =
    features.flatMap(feature => termOf(feature).map(feature -> _))
  private lazy val seasons: Map[Feature, Seq[(Double, AdditiveTerm)]] =
    features.map(feature => feature -> seasonsOf(feature)).toMap
  private lazy val entityTraits: Option[EntityTraits] = entities.map { all =>
    val numbers = candidates.collect {
      case (number, _: Curve) if !isTime(number) => number -> rows.map(number.filled)
    }
    new EntityTraits(all.among(rows), candidates, numbers)
  }

  /**
   * Fits the label and, if it is positive, its logarithm. The logarithm wins if it fits a tenth
   * better.
   */
  def result: TargetTrend =
    if (labels.length < MinRows || labels.min == labels.max) TargetTrend()
    else {
      val additive = new Fitted(labels)
      // Box and Cox's comparison: the logarithm's error counts at the labels' geometric mean.
      val logs = if (allLabels.min > 0) Some(labels.map(math.log)) else None
      val relative = logs.map(all => new Fitted(all) -> math.exp(2 * all.sum / all.length))
        .collect { case (fitted, unit) if fitted.noise * unit < 0.9 * additive.noise => fitted }
      val shape =
        withLimits(Trend.Flat.copy(isRelative = relative.nonEmpty), math.sqrt(additive.noise))
      relative.getOrElse(additive).trend(shape)
    }

  /** Noisy labels that come close to a value such as 0, but never pass it, have a real limit there. */
  private def withLimits(trend: Trend, noise: Double): Trend = {
    val (least, greatest) = (allLabels.min, allLabels.max)
    // A fiftieth of the labels, and at least five, have exactly this value.
    def isPiledUp(label: Double): Boolean =
      allLabels.count(_ == label) >= 5.max(allLabels.length / 50)
    if (noise < 0.01 * (labels.max - labels.min)) trend
    else {
      val floor =
        if (least >= 0 && least < noise) 0.0 else if (isPiledUp(least)) least else trend.floor
      val isShare = least >= 0 && greatest <= 1 && 1 - greatest < 2 * noise
      val ceiling = if (isShare) 1.0 else if (isPiledUp(greatest)) greatest else trend.ceiling
      trend.copy(floor = if (isShare) floor.max(0) else floor, ceiling = ceiling)
    }
  }

  /** The additive model of `targets`, which are the labels or their logarithms. */
  private final class Fitted(targets: Array[Double]) {
    private val totalVariance = AdditiveModel.variance(targets)

    /** The times, and then the features that explain the most by themselves. */
    private val chosen: IndexedSeq[(Feature, AdditiveTerm)] = {
      val supported = entityTraits.fold(candidates)(_.supportedTerms(targets))
      val unexplained = supported.map { case (feature, term) =>
        if (isTime(feature)) 0.0 else AdditiveModel.fit(Seq(term), targets, maxSweeps = 1).noise
      }
      val bestFirst = supported.indices.sortWith(unexplained(_) < unexplained(_))
      bestFirst.take(AdditiveModel.MaxTerms).map(supported)
    }
    private val seasonTerms = chosen.flatMap { case (feature, _) => seasons(feature).map(_._2) }
    private val commonTerms = chosen.map(_._2) ++ seasonTerms

    /** The model in which all categories share each slope. */
    private val common: AdditiveModel = {
      // A curve in time that could bend from the start would take a share of the season.
      val straight = chosen.map {
        case (feature, curve: Curve) if feature.isTime => curve.straight
        case (_, term) => term
      }
      val start =
        if (!chosen.exists(_._1.isTime)) Nil
        else AdditiveModel.fit(straight ++ seasonTerms, targets, maxSweeps = 100).fits
      AdditiveModel.fit(commonTerms, targets, start)
    }

    /** The chosen categories that may have slopes, each with its groups of rows. */
    private val groupings: Seq[(Feature, RowGroups)] = chosen.collect {
      case (category, means: GroupMeans) if categories(category) => category -> means.groups
    }

    /** Each number and category that could have slopes, because the groups span the number's range. */
    private val pairs: Seq[(Feature, Feature, GroupSlopes)] = for {
      (number, _) <- curves(common).filter { case (feature, curve) => isTrusted(feature, curve) }
      all =
        groupings ++ (if (isTime(number) || number.isSerialNumber(share = 1)) codeGroups else Nil)
      if all.nonEmpty
      places = placesOf(number)
      spread = AdditiveModel.variance(places) * places.length
      (category, groups) <- all
      term = new GroupSlopes(places, groups)
      if term.spreadWithinGroups >= spread / 4
    } yield (number, category, term)

    /** The pairs whose slopes are real, the strongest first, and the model with them. */
    private val (sloped, model) = withSlopes(Nil, common)

    def noise: Double = model.noise

    /** Greedily adds the number and category whose slopes explain the most, while any do. */
    @tailrec
    private def withSlopes(
        taken: Seq[(Feature, Feature, GroupSlopes)],
        current: AdditiveModel): (Seq[(Feature, Feature, GroupSlopes)], AdditiveModel) = {
      val open = if (taken.length == MaxCategorySlopes) Nil else pairs.diff(taken)
      val gains = open.map(pair => pair -> pair._3.fit(current.residuals, current.noise).gain)
      gains.filter(_._2 > 0).sortWith(_._2 > _._2).headOption match {
        case None => (taken, current)
        case Some((best, _)) =>
          val more = taken :+ best
          withSlopes(more, AdditiveModel.fit(commonTerms ++ more.map(_._3), targets, current.fits))
      }
    }

    /** The fitted curve of each number in a model. */
    private def curves(of: AdditiveModel): Seq[(Feature, CurveFit)] =
      chosen.map(_._1).zip(of.fits).collect { case (feature, curve: CurveFit) => feature -> curve }

    /** Reads the slopes off the model. Where a short season fits, its slope replaces the curve's. */
    def trend(shape: Trend): TargetTrend = {
      val followed = curves(model).filter { case (feature, curve) =>
        curve.isSignificant && isTrusted(feature, curve)
      }
      // If lines explain nine tenths of the label, the network need learn only the rest.
      val isMostlyLinear = !shape.isRelative &&
        followed.map(_._2).filter(_.isLinear).map(_.explained).sum >= 0.9 * totalVariance
      val ofCurves = followed.map { case (feature, curve) =>
        // If a trend in time stayed in the label, the network would learn part of it as a season.
        val mayRemove = if (isTime(feature)) isSteady(curve) else isMostlyLinear && curve.isLinear
        val slopes = slopesOf(curve, mayRemove && curve.holdsInTails, feature.buckets.get)
        val isStepwise = isTime(feature) && hasOnlySteps(feature, targets)
        feature -> (if (isStepwise) Slopes(uncertainty = slopes.uncertainty) else slopes)
      }
      val (absent, present) =
        curves(model).flatMap((shortSeasonOf _).tupled(_)).partition(_._3.isAbsent)
      val ofSeasons = present.flatMap { case (time, period, season) =>
        season.trend(period / time.buckets.get.range).map(time -> _)
      }.toMap
      val skipped = chosen.flatMap { case (time, _) =>
        time.periods.filter(skipsCycles(time, _)).map(time -> _)
      }
      val absentSeasons = (absent.map { case (time, period, _) => time -> period } ++ skipped).toSet
      val byCategory = sloped.zip(model.fits.drop(commonTerms.length)).collect {
        case ((number, category, _), fit: GroupSlopesFit) => (number, category, fit)
      }
      TargetTrend(
        shape,
        ofCurves.toMap ++ ofSeasons,
        byCategory,
        ofSeasons.keySet,
        absentSeasons,
        rows)
    }

    /**
     * Finds a season of this time of which the rows hold too few cycles to tell it from a trend. It
     * returns the time, the season's period and a [[ShortSeason]] for it.
     */
    private def shortSeasonOf(
        time: Feature,
        curve: CurveFit): Option[(Feature, Double, ShortSeason)] = {
      val range = time.buckets.get.range
      val short = seasons(time).filter(range / _._1 < ShortSeason.EnoughCycles)
      short.headOption.map { case (period, _) =>
        // What the label does over time is the residual, plus all that the model gave to this time.
        val parts = curve +: short.map(season => model.fits(commonTerms.indexOf(season._2)))
        val overTime = Array.tabulate(rows.length) { row =>
          model.residuals(row) + parts.map(_.values(row)).sum
        }
        (
          time,
          period,
          new ShortSeason(placesOf(time), overTime, (groupings ++ codeGroups).map(_._2)))
      }
    }
  }

  /**
   * Whether all times lie several cycles apart, as monthly dates do for the week. The weekday of a
   * month's first day has no effect, but would tell the months apart.
   */
  private def skipsCycles(time: Feature, period: Double): Boolean = {
    val times = time.values.filterNot(_.isNaN)
    java.util.Arrays.sort(times)
    (1 until times.length).forall { at =>
      times(at) == times(at - 1) || times(at) - times(at - 1) >= 4 * period
    }
  }

  /** Where each row lies in the number's training range, from 0 to 1. */
  private def placesOf(number: Feature): Array[Double] = {
    val (range, places) = (NumberRange.of(number.buckets.get), new Array[Double](rows.length))
    for (at <- rows.indices) places(at) = range.place(number.filled(rows(at)))
    places
  }

  /** A curve for a number, or else group means if the groups average at least four rows. */
  private def termOf(feature: Feature): Option[AdditiveTerm] = {
    val curve =
      feature.buckets.filter(_.varies).map(_ => rows.map(feature.filled)).flatMap(Curve.over)
    curve.orElse {
      val groups = RowGroups.of(rows.map(feature.values))
      if (groups.count > 1 && groups.count <= rows.length / 4) Some(new GroupMeans(groups))
      else None
    }
  }

  /**
   * Whether the label stands still in two thirds of the periods, the last among them. It then moves
   * in steps, which a line and a season together can mimic, but which do not continue.
   */
  private def hasOnlySteps(time: Feature, targets: Array[Double]): Boolean = {
    val ranks = RowGroups.of(rows.map(time.filled)).ranks
    val periods = targets.indices.groupBy(row => (ranks(row) * Periods).toInt).toVector.sortBy(_._1)
    val means = periods.map { case (_, members) => members.map(targets).sum / members.length }
    val changes = means.zip(means.tail).map { case (last, next) => (next - last).abs }
    // A change of under 0.3 of what steady growth would give.
    def isStill(change: Double): Boolean =
      change < 0.3 * (means.last - means.head).abs / changes.length
    changes.length > 4 && isStill(changes.last) && 3 * changes.count(isStill) >= 2 * changes.length
  }

  /** Whether the curve keeps one direction. One that turns has no trend to take out of the label. */
  private def isSteady(curve: CurveFit): Boolean =
    curve.isLinear || curve.pieceSlopes.forall(slope => slope / curve.slope > 0.1)

  /**
   * The terms of a time's seasons, each with its period. A cycle that the network sees has two
   * harmonics. Once it has repeated, it also has a mean for each hour, weekday or half month.
   */
  private def seasonsOf(time: Feature): Seq[(Double, AdditiveTerm)] =
    time.periods.zip(PartsOfCycles.takeRight(time.periods.length)).flatMap {
      case (period, parts) =>
        val span = time.buckets.filter(_.varies && !skipsCycles(time, period))
        val cycles = span.fold(0.0)(_.range / period)
        val values = rows.map(time.filled)
        // Which of the cycle's equal parts a time is in. The 1e-6 guards against rounding down.
        def part(value: Double): Double =
          math.floor((value / period - math.floor(value / period)) * parts + 1e-6)
        val waves: Seq[AdditiveTerm] =
          if (cycles < NumberKind.LeastCycles) Nil
          else Harmonic.waves(values, period, count = 2).map(new Harmonic(_))
        val terms =
          if (cycles < ShortSeason.EnoughCycles) waves
          else waves :+ new GroupMeans(RowGroups.of(values.map(part)))
        terms.map(period -> _)
    }

  /**
   * A column with values far from all others will have more of them, and they are often errors. It
   * has a trend only if one line runs through those values too.
   */
  private def isTrusted(feature: Feature, curve: CurveFit): Boolean = {
    val all = feature.buckets.get
    lazy val sampled = rows.map(feature.filled)
    val (low, high) = (curve.knots.head, curve.knots.last)
    // A value is far if it lies beyond the outer knots by three quarters of their distance.
    val reach = (high - low) * 0.75
    (low - all.least <= reach && all.greatest - high <= reach) ||
    (curve.isLinear && curve.holdsInTails && all.range <= 2 * (sampled.max - sampled.min))
  }

  /**
   * Turns a fitted curve into slopes per training range of its number.
   *
   * @param isRemoved whether the line is taken out of the label before the network sees it
   */
  private def slopesOf(curve: CurveFit, isRemoved: Boolean, all: Buckets): Slopes = {
    val (knots, pieces) = (curve.knots, curve.pieceSlopes)
    // A bent curve continues only if its two outermost pieces agree on the direction.
    def outer(inwards: Seq[Double]): Double =
      if (curve.isLinear) curve.slope else if (inwards(0) * inwards(1) > 0) inwards(0) else 0
    val (below, above) = (outer(pieces), outer(pieces.reverse))
    // This uses the mean absolute deviation, so that one short and steep piece does not decide it.
    val gaps = pieces.indices.map(at => (knots(at + 1) - knots(at)) * (pieces(at) - above).abs)
    val deviation = math.sqrt(math.Pi / 2) * gaps.sum / (knots.last - knots.head)
    val uncertainty = deviation.max(LeastUncertainty * curve.slope.abs)
    val inside = if (isRemoved) curve.slope else 0
    Slopes(inside * all.range, below * all.range, above * all.range, uncertainty * all.range)
  }
}

private[encoding] object TrendFit {
  private val MinRows: Int = 10

  /** More of the sample is used only to give each of many categories enough rows. */
  private val MaxRows: Int = 4096

  /** The most pairs of a number and a category column that have slopes by category. */
  private val MaxCategorySlopes: Int = 4

  /** The hours of a day, the days of a week and the half months of a year. A date has no hours. */
  private val PartsOfCycles: Seq[Int] = Seq(24, 7, 24)

  /** The number of stretches into which `hasOnlySteps` cuts the rows along their time. */
  private val Periods: Int = 12

  /** A share of the slope. Even a perfect line is less certain where it was never seen. */
  private val LeastUncertainty: Double = 0.02
}

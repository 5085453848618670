package firesteel.tabular.encoding

import firesteel.tabular.statistics.{Buckets, Feature, Histogram, NumberKind, RowGroups, RowSample}

/**
 * The trends of a table's targets.
 *
 * @param features the numbers that any of them follows, in the order of their slopes
 * @param detrended for each target with a level, its sampled labels without that
 */
private[firesteel] final case class Trends(
    features: IndexedSeq[Feature] = Vector.empty,
    each: IndexedSeq[Trend] = Vector.empty,
    detrended: IndexedSeq[Option[Buckets]] = Vector.empty)

/** Finds the slopes with which a label goes on beyond each number's training range. */
private[firesteel] final class TrendFit private (
    features: IndexedSeq[Feature],
    allLabels: Array[Double],
    isTime: Feature => Boolean) {
  import TrendFit._

  /** A label far beyond all others would decide every slope. */
  private val rows: Array[Int] = {
    val some = allLabels.take(MaxRows)
    val sorted = some.clone()
    java.util.Arrays.sort(sorted)
    val (low, high) = (sorted(some.length / 20), sorted(some.length - 1 - some.length / 20))
    some.indices.filter(row => (some(row) - (low + high) / 2).abs <= 10 * (high - low)).toArray
  }
  private val labels: Array[Double] = rows.map(allLabels)

  /** The slopes by feature, and a trend that has all else. */
  def result: (Map[Feature, Slopes], Trend) =
    if (labels.length < MinRows || labels.min == labels.max) (Map.empty, Trend.Flat)
    else {
      val additive = new Fitted(labels)
      // Box and Cox's comparison: the logarithm's error counts at the labels' geometric mean.
      val logs = if (allLabels.min > 0) Some(labels.map(math.log)) else None
      val relative = logs.map(all => new Fitted(all) -> math.exp(2 * all.sum / all.length))
        .collect { case (fitted, unit) if fitted.noise * unit < 0.9 * additive.noise => fitted }
      val trend =
        limited(Trend.Flat.copy(isRelative = relative.nonEmpty), math.sqrt(additive.noise))
      (relative.getOrElse(additive).slopes(relative.nonEmpty), trend)
    }

  /** Noise would have carried labels past a limit that they come so close to, unless it is real. */
  private def limited(trend: Trend, noise: Double): Trend = {
    val (least, greatest) = (allLabels.min, allLabels.max)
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

  private final class Fitted(targets: Array[Double]) {
    private val total = AdditiveModel.fit(Nil, targets)

    private val terms: Seq[(Feature, AdditiveTerm)] = {
      val candidates = features.flatMap(feature => termOf(feature).map(feature -> _))
      val left = candidates.map { case (feature, term) =>
        val alone = AdditiveModel.fit(Seq(term), targets, maxSweeps = 1)
        java.util.Arrays.fill(term.fitted, 0.0)
        if (isTime(feature)) 0.0 else alone
      }
      candidates.indices.sortWith(left(_) < left(_)).take(MaxTerms).map(candidates)
    }

    val noise: Double = {
      val all = terms.map(_._2) ++ terms.map(_._1).flatMap(seasonsOf)
      // A curve that could bend from the start would take a share of the season.
      val times = terms.collect { case (feature, curve: Curve) if feature.isTime => curve }
      times.foreach(_.mayBend = false)
      if (times.nonEmpty) AdditiveModel.fit(all, targets, maxSweeps = 100)
      times.foreach(_.mayBend = true)
      AdditiveModel.fit(all, targets)
    }

    def slopes(isRelative: Boolean): Map[Feature, Slopes] = {
      val curves = terms.collect {
        case (feature, curve: Curve) if curve.isSignificant && isTrusted(feature, curve) =>
          feature -> curve
      }
      val isMostlyLinear =
        !isRelative && curves.map(_._2).filter(_.isLinear).map(_.explained).sum >= 0.9 * total
      curves.map { case (feature, curve) =>
        // Left in the label, a trend in time would be learned in part as the season's.
        val isRemoved =
          curve.holdsInTails && (if (isTime(feature)) isSteady(curve)
                                 else isMostlyLinear && curve.isLinear)
        val slopes = slopesOf(curve, isRemoved, feature.buckets.get)
        feature -> (if (isTime(feature) && hasOnlySteps(feature, targets))
                      Slopes(uncertainty = slopes.uncertainty)
                    else slopes)
      }.toMap
    }
  }

  private def termOf(feature: Feature): Option[AdditiveTerm] = {
    val curve =
      feature.buckets.filter(_.varies).map(_ => rows.map(feature.filled)).flatMap(Curve.over)
    curve.orElse {
      val groups = RowGroups.of(rows.map(feature.values))
      if (groups.count > 1 && groups.count <= rows.length / 4) Some(new GroupMeans(groups))
      else None
    }
  }

  /** A line and a season together can mimic a step, but the label then mostly stands still. */
  private def hasOnlySteps(time: Feature, targets: Array[Double]): Boolean = {
    val ranks = RowGroups.of(rows.map(time.filled)).ranks
    val periods = targets.indices.groupBy(row => (ranks(row) * Periods).toInt).toVector.sortBy(_._1)
    val means = periods.map { case (_, members) => members.map(targets).sum / members.length }
    val changes = means.zip(means.tail).map { case (last, next) => (next - last).abs }
    def isStill(change: Double): Boolean =
      change < 0.3 * (means.last - means.head).abs / changes.length
    changes.length > 4 && isStill(changes.last) && 3 * changes.count(isStill) >= 2 * changes.length
  }

  /** A turn is no trend to take out. */
  private def isSteady(curve: Curve): Boolean =
    curve.isLinear || curve.slopes.forall(slope => slope / curve.slope > 0.1)

  /** Two waves for each cycle that the network sees, and its finer shape once it has repeated. */
  private def seasonsOf(feature: Feature): Seq[AdditiveTerm] =
    feature.periods.zip(Seq(24, 7, 24).takeRight(feature.periods.length)).flatMap {
      case (period, parts) =>
        val cycles = feature.buckets.get.range / period
        val phases =
          rows.map(feature.filled).map(value => value / period - math.floor(value / period))
        val waves = for (turns <- 1 to 2; shift <- Seq(0, 0.25) if cycles >= NumberKind.LeastCycles)
          yield new Harmonic(phases.map(phase => math.sin(2 * math.Pi * (turns * phase + shift))))
        def steps =
          new GroupMeans(RowGroups.of(phases.map(phase => math.floor(phase * parts + 1e-6))))
        if (cycles >= 1.9) waves :+ steps else waves
    }

  /**
   * A column with values far from all others will have more, and they are often errors. It has a
   * trend only if one line runs through those too.
   */
  private def isTrusted(feature: Feature, curve: Curve): Boolean = {
    val (all, sampled) = (feature.buckets.get, rows.map(feature.filled))
    val (low, high) = (curve.knots.head, curve.knots.last)
    val reach = (high - low) * 0.75
    (low - all.least <= reach && all.greatest - high <= reach) ||
    (curve.isLinear && curve.holdsInTails && all.range <= 2 * (sampled.max - sampled.min))
  }

  private def slopesOf(curve: Curve, isRemoved: Boolean, all: Buckets): Slopes = {
    // A curve goes on only if its last two pieces agree on the direction.
    def outer(pieces: Seq[Double]): Double =
      if (curve.isLinear) curve.slope else if (pieces(0) * pieces(1) > 0) pieces(0) else 0
    val (below, above) = (outer(curve.slopes), outer(curve.slopes.reverse))
    // From the mean absolute deviation, so that one short and steep piece does not decide it.
    val gaps = curve.slopes.indices.map(at => curve.width(at) * (curve.slopes(at) - above).abs)
    val deviation = math.sqrt(math.Pi / 2) * gaps.sum / (curve.knots.last - curve.knots.head)
    val uncertainty = deviation.max(LeastUncertainty * curve.slope.abs)
    val inside = if (isRemoved) curve.slope else 0
    Slopes(inside * all.range, below * all.range, above * all.range, uncertainty * all.range)
  }
}

private[firesteel] object TrendFit {
  private val MinRows: Int = 10
  private val MaxRows: Int = 4096
  private val MaxFeatures: Int = 256
  private val MaxTerms: Int = 32
  private val Periods: Int = 12

  /** As a share of the slope. Even a perfect line is less sure where it was never seen. */
  private val LeastUncertainty: Double = 0.02

  def of(sample: RowSample, isTime: Feature => Boolean): Trends = {
    val candidates = sample.features.sortBy(!isTime(_)).take(MaxFeatures)
    val fits = sample.labels.map(new TrendFit(candidates, _, isTime).result)
    val features = sample.features.filter(feature => fits.exists(_._1.contains(feature)))
    val each = fits.map { case (slopes, trend) =>
      trend.copy(slopes = features.map(slopes.getOrElse(_, Slopes())))
    }
    val ranges = features.map(feature => NumberRange.of(feature.buckets.get))
    def detrended(trend: Trend, labels: Array[Double]): Buckets = {
      val histogram = new Histogram(2048)
      for (row <- labels.indices) {
        val places =
          Array.tabulate(features.length)(at => ranges(at).place(features(at).filled(row)))
        histogram.add(trend.removed(labels(row), trend.at(places, 0).level))
      }
      histogram.buckets
    }
    val residuals = each.zip(sample.labels).map { case (trend, labels) =>
      if (trend.hasLevel) Some(detrended(trend, labels)) else None
    }
    Trends(features, each, residuals)
  }
}

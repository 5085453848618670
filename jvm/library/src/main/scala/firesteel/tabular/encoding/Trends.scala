package firesteel.tabular.encoding

import firesteel.tabular.statistics.{Buckets, CategorySurvey, Feature, Histogram, RowGroups, RowSample}

/**
 * The trends of all of a table's targets, and what they need of the encoding.
 *
 * @param features the numbers and categories that any trend reads, in the order of the trend input
 * @param categories for each such category, the values that have slots from 1 on
 * @param trendOnly the times that the network sees only through their seasons
 * @param each one trend for each target
 * @param detrended for each target whose trend is taken out, what is left of its sampled labels
 */
private[firesteel] final case class Trends(
    features: IndexedSeq[Feature] = Vector.empty,
    categories: Map[Feature, IndexedSeq[String]] = Map.empty,
    trendOnly: Set[Feature] = Set.empty,
    each: IndexedSeq[Trend] = Vector.empty,
    detrended: IndexedSeq[Option[Buckets]] = Vector.empty)

private[firesteel] object Trends {
  private val MaxFeatures: Int = 256

  /**
   * Fits each target's trend, and joins them over one trend input.
   *
   * @param frequent the values of each feature that is a plain category
   * @param required a number that the trend input must have, even if no target follows it
   */
  def of(
      sample: RowSample,
      frequent: Map[Feature, Seq[String]],
      isTime: Feature => Boolean,
      required: Option[Feature]): Trends = {
    val candidates = sample.features.sortBy(!isTime(_)).take(MaxFeatures)
    val fits = sample.labels.map(new TrendFit(candidates, frequent.keySet, _, isTime))
    val results = fits.map(_.result)
    val pairs = results.flatMap(_.byCategory)
    val used = (results.flatMap(_.slopes.keys) ++ pairs.map(_._1) ++ pairs.map(_._2)).toSet
    val features = sample.features.filter(used ++ required)

    // The sample holds the digests of categories, and not their strings.
    val categories = features.filterNot(_.isNumber).map { feature =>
      val sampled = feature.values.map(Double.box).toSet
      feature -> frequent(feature).filter(value => sampled(CategorySurvey.digestOf(value))).toVector
    }.toMap
    val inputs = features.map { feature =>
      categories.get(feature).fold(feature.filled.map(NumberRange.of(feature.buckets.get).place)) {
        values =>
          val slotOf = values.map(value => CategorySurvey.digestOf(value).toString).zipWithIndex.toMap
          feature.values.map(digest => slotOf.getOrElse(digest.toString, -1) + 1.0)
      }
    }

    def bySlot(rows: Array[Int], number: Feature, category: Feature, fit: GroupSlopesFit)
        : CategorySlopes = {
      val (input, slots) = (features.indexOf(category), 1 + categories(category).length)
      val (offsets, errors) = (new Array[Double](slots), Array.fill(slots)(fit.deviation))
      val groups = RowGroups.of(rows.map(category.values))
      for (at <- rows.indices; slot = inputs(input)(rows(at)).toInt if slot > 0) {
        offsets(slot) = fit.offsets(groups.ofRow(at))
        errors(slot) = fit.errors(groups.ofRow(at))
      }
      CategorySlopes(input, offsets, errors, isInside = isTime(number))
    }
    val each = fits.zip(results).map { case (fit, result) =>
      result.shape.copy(slopes = features.map { feature =>
        val byCategory = result.byCategory.collect { case (`feature`, category, slopes) =>
          bySlot(fit.rows, feature, category, slopes)
        }
        result.slopes.getOrElse(feature, Slopes()).copy(byCategory = byCategory.toVector)
      })
    }

    def detrended(trend: Trend, labels: Array[Double]): Buckets = {
      val histogram = new Histogram(2048)
      for (row <- labels.indices) {
        histogram.add(trend.removed(labels(row), trend.at(inputs.map(_(row)).toArray, 0).level))
      }
      histogram.buckets
    }
    val residuals = each.zip(sample.labels).map { case (trend, labels) =>
      if (trend.hasLevel) Some(detrended(trend, labels)) else None
    }
    Trends(features, categories, results.map(_.seasonal).reduce(_ & _), each, residuals)
  }
}

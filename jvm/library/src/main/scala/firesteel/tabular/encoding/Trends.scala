package firesteel.tabular.encoding

import java.lang.Double.doubleToLongBits

import firesteel.tabular.statistics.{
  Buckets,
  CategorySurvey,
  Feature,
  Histogram,
  RowGroups,
  RowSample
}

/**
 * The [[Trend]] of each number in a regressor's label, and what those trends need of the encoding.
 * A trend is the linear part of the model, and the trend input is the vector that it reads. A slot
 * is a category's index, and a season is a time's daily, weekly or yearly cycle.
 *
 * @param features the numbers and categories that any trend reads, in the order of the trend input
 * @param categories for each such category, the values that have slots from 1 on
 * @param trendOnly the times that the network sees only through their seasons
 * @param absentSeasons the times and periods of the cycles that the network is not shown
 * @param each one trend for each target
 * @param detrended for each target whose trend is taken out, what is left of its sampled labels
 */
private[firesteel] final case class Trends(
    features: IndexedSeq[Feature] = Vector.empty,
    categories: Map[Feature, IndexedSeq[String]] = Map.empty,
    trendOnly: Set[Feature] = Set.empty,
    absentSeasons: Set[(Feature, Double)] = Set.empty,
    each: IndexedSeq[Trend] = Vector.empty,
    detrended: IndexedSeq[Option[Buckets]] = Vector.empty)

private[firesteel] object Trends {

  /** The most features that are tried, and the most whole numbers that are also tried as categories. */
  private val MaxFeatures: Int = 256
  private val MaxCodes: Int = 8

  /**
   * Fits each target's trend, and joins them over one trend input.
   *
   * @param frequent the values of each feature that is a plain category
   * @param required a number that the trend input must have, even if no target follows it
   * @param entities the sample's rows by entity, if the model is validated on new entities
   */
  def of(
      sample: RowSample,
      frequent: Map[Feature, Seq[String]],
      isTime: Feature => Boolean,
      required: Option[Feature],
      entities: Option[RowGroups]): Trends = {
    val candidates = sample.strongest(MaxFeatures, required = isTime).sortBy(!isTime(_))
    // A number such as a shop's may also be a category that has slopes.
    val codes = candidates.filter(number => number.mayBeCode && !isTime(number)).take(MaxCodes)
    val codeOf = codes.map(number => number -> number.asCode).toMap
    val results = sample.labels.map { labels =>
      new TrendFit(candidates, frequent.keySet, codes.map(codeOf), labels, isTime, entities).result
    }
    val pairs = results.flatMap(_.byCategory)
    val used = (results.flatMap(_.slopes.keys) ++ pairs.map(_._1) ++ pairs.map(_._2)).toSet
    val features =
      sample.features.flatMap(one => one +: codeOf.get(one).toSeq).filter(used ++ required)

    // The sample holds digests of categories. Null's is NaN, so they are compared by their bits.
    def bitsOf(category: String): Long = doubleToLongBits(CategorySurvey.digestOf(category))
    val categories = features.filterNot(_.isNumber).map { feature =>
      val sampled = feature.values.map(doubleToLongBits).toSet
      def numbers: Seq[String] =
        feature.values.filterNot(_.isNaN).map(_.toLong.toString).distinct.toVector
      feature -> frequent.getOrElse(feature, numbers).filter(value =>
        sampled(bitsOf(value))).toVector
    }.toMap
    // The trend input of the sampled rows, with an array for each feature.
    val inputs = features.map { feature =>
      if (feature.isNumber) feature.filled.map(NumberRange.of(feature.buckets.get).place)
      else {
        val indexOf = categories(feature).map(bitsOf).zipWithIndex.toMap
        feature.values.map(digest => indexOf.getOrElse(doubleToLongBits(digest), -1) + 1.0)
      }
    }

    // Reorders the slopes of a category's groups of rows by their slots.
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
    val each = results.map { result =>
      result.shape.copy(slopes = features.map { feature =>
        val byCategory = result.byCategory.collect { case (`feature`, category, slopes) =>
          bySlot(result.rows, feature, category, slopes)
        }
        result.slopes.getOrElse(feature, Slopes()).copy(byCategory = byCategory.toVector)
      })
    }

    // The distribution of the sampled labels once the trend is taken out.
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
    // All targets share the network's inputs, so one is withheld only if all of them agree.
    val trendOnly = results.map(_.seasonal).reduce(_ & _)
    val absentSeasons = results.map(_.absentSeasons).reduce(_ & _)
    Trends(features, categories, trendOnly, absentSeasons, each, residuals)
  }
}

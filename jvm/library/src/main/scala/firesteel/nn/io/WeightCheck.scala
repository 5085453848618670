package firesteel.nn.io

import firesteel.nn.{Precision, Slice}
import firesteel.nn.plan.FlatGraph
import firesteel.nn.tensors.Values

/**
 * Refuses loaded values that would make every score NaN: those that are not finite, and negative
 * variances.
 */
private[firesteel] object WeightCheck {

  /**
   * Returns `learned` if it passes.
   *
   * @param precision the precision that the network will run in
   * @param source where the values came from, for the message
   */
  def checked(
      learned: NetworkWeights,
      graph: FlatGraph,
      precision: Precision,
      source: String): NetworkWeights = {
    for (vector <- learned.vectors(graph); slice <- vector.slices) {
      val isVariance = s".${slice.name}".endsWith(".running_var")
      val least = if (isVariance) 0.0 else Double.NegativeInfinity
      for (value <- firstBadValue(vector.values, slice, least, precision)) {
        throw new IllegalArgumentException(
          s"The tensor '${slice.name}' of $source holds $value. ${explanation(value, precision)}")
      }
    }
    learned
  }

  private def firstBadValue(
      values: Values,
      slice: Slice,
      least: Double,
      precision: Precision): Option[Double] = {
    val end = slice.offset + slice.shape.size
    var at = slice.offset
    while (at < end && values(at) >= least && Values.isFiniteIn(precision, values(at))) at += 1
    if (at < end) Some(values(at)) else None
  }

  private def explanation(value: Double, precision: Precision): String =
    if (!java.lang.Double.isFinite(value)) "No weight may be NaN or Infinity. Use other weights."
    else if (Values.isFiniteIn(precision, value)) "No variance may be negative. Use other weights."
    else "That is too large for precision float. Use other weights, or set precision to double."
}

package firesteel.nn.io

import firesteel.nn.{Precision, Slice}
import firesteel.nn.plan.FlatGraph
import firesteel.nn.tensors.Values

/** Finds weights and state that no training could have made, and that would score as NaN. */
private[firesteel] object ImpossibleValues {

  /** `source` says where `learned` came from, and `precision` is the one that it will run in. */
  def refuse(learned: Learned, graph: FlatGraph, precision: Precision, source: String): Learned = {
    for (vector <- learned.vectors(graph); slice <- vector.slices) {
      val isVariance = s".${slice.name}".endsWith(".running_var")
      val least = if (isVariance) 0.0 else Double.NegativeInfinity
      for (value <- firstOutside(vector.values, slice, least, precision)) {
        throw new IllegalArgumentException(
          s"The tensor '${slice.name}' of $source holds $value. ${rule(value, precision)}")
      }
    }
    learned
  }

  private def firstOutside(
      values: Values,
      slice: Slice,
      least: Double,
      precision: Precision): Option[Double] = {
    val end = slice.offset + slice.shape.size
    var at = slice.offset
    while (at < end && values(at) >= least && Values.isFiniteIn(precision, values(at))) at += 1
    if (at < end) Some(values(at)) else None
  }

  private def rule(value: Double, precision: Precision): String =
    if (!java.lang.Double.isFinite(value)) "No weight may be NaN or Infinity. Use other weights."
    else if (Values.isFiniteIn(precision, value)) "No variance may be negative. Use other weights."
    else "That is too large for precision float. Use other weights, or set precision to double."
}

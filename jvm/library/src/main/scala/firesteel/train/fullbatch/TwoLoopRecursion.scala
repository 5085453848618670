package firesteel.train.fullbatch

import breeze.optimize.NaNHistory

import firesteel.train.fullbatch.VectorLoops.dot

/**
 * Computes the L-BFGS search direction by the two-loop recursion. To halve the memory traffic, each
 * pass over the direction both adds one vector to it and takes its dot product with the next.
 */
private[fullbatch] final class TwoLoopRecursion {
  import TwoLoopRecursion.add

  /** Caches each step's dot product with its gradient change, for as long as Breeze keeps the step. */
  private val curvatures = new java.util.WeakHashMap[Array[Double], java.lang.Double]

  /** `steps` and `changes` are the recent changes of the weights and of the gradient, newest first. */
  def direction(
      gradient: Array[Double],
      steps: IndexedSeq[Array[Double]],
      changes: IndexedSeq[Array[Double]]): Array[Double] =
    if (steps.isEmpty) gradient.map(-_)
    else {
      val curvature = steps.indices.map { at =>
        curvatures.computeIfAbsent(steps(at), step => dot(step, changes(at))).doubleValue
      }
      if (!(curvature.head >= 0)) throw new NaNHistory
      val result = gradient.clone()
      val alphas = new Array[Double](steps.length)
      var product = dot(steps.head, result)
      for (at <- steps.indices) {
        alphas(at) = product / curvature(at)
        if (alphas(at).isNaN) throw new NaNHistory
        product =
          if (at < steps.length - 1) add(result, -alphas(at), changes(at), 1, steps(at + 1))
          else add(
            result,
            -alphas(at),
            changes(at),
            curvature.head / dot(changes.head, changes.head),
            changes(at))
      }
      for (at <- steps.indices.reverse) {
        val coefficient = alphas(at) - product / curvature(at)
        product = if (at > 0) add(result, coefficient, steps(at), 1, changes(at - 1))
        else add(result, coefficient, steps(at), -1, steps(at))
      }
      result
    }
}

private object TwoLoopRecursion {

  /** A chunk of this many values stays in the L1 cache between being updated and being read again. */
  private val ChunkLength: Int = 1024

  /**
   * Sets `target` to `(target + coefficient * term) * scale`, and returns its dot product with
   * `next`.
   */
  private def add(
      target: Array[Double],
      coefficient: Double,
      term: Array[Double],
      scale: Double,
      next: Array[Double]): Double = {
    var product = 0.0
    var from = 0
    while (from < target.length) {
      val until = from + ChunkLength.min(target.length - from)
      var at = from
      while (at < until) {
        target(at) = (target(at) + coefficient * term(at)) * scale
        at += 1
      }
      product += dot(target, next, from, until)
      from = until
    }
    product
  }
}

package firesteel.train.fullbatch

import breeze.optimize.NaNHistory

/**
 * Computes the L-BFGS search direction by the two-loop recursion. To halve the memory traffic, each
 * pass over the direction both adds one vector to it and takes its dot product with the next.
 */
private[fullbatch] final class TwoLoopRecursion {
  import TwoLoopRecursion._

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

  /** Returns `point + size * direction` as a new array. */
  def moved(point: Array[Double], size: Double, direction: Array[Double]): Array[Double] = {
    val result = new Array[Double](point.length)
    var at = 0
    while (at < result.length) {
      result(at) = point(at) + direction(at) * size
      at += 1
    }
    result
  }

  private def dot(left: Array[Double], right: Array[Double]): Double =
    dot(left, right, 0, left.length)

  /** Uses four accumulators, so that each addition need not wait for the one before. */
  private def dot(left: Array[Double], right: Array[Double], from: Int, until: Int): Double = {
    var a, b, c, d = 0.0
    var at = from
    while (at < until - 3) {
      a += left(at) * right(at)
      b += left(at + 1) * right(at + 1)
      c += left(at + 2) * right(at + 2)
      d += left(at + 3) * right(at + 3)
      at += 4
    }
    while (at < until) {
      a += left(at) * right(at)
      at += 1
    }
    (a + b) + (c + d)
  }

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

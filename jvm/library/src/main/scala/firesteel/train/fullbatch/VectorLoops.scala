package firesteel.train.fullbatch

/**
 * The full-batch solvers' arithmetic on whole vectors. Breeze would call the system's BLAS, whose
 * threads go on spinning afterwards, on the cores that the next job's tasks need.
 */
private[fullbatch] object VectorLoops {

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

  def dot(left: Array[Double], right: Array[Double]): Double =
    dot(left, right, 0, left.length)

  /** Uses four accumulators, so that each addition need not wait for the one before. */
  def dot(left: Array[Double], right: Array[Double], from: Int, until: Int): Double = {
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

  def norm(vector: Array[Double]): Double = math.sqrt(dot(vector, vector))

  /** Adds `factor * term` to `target`. */
  def addTo(target: Array[Double], factor: Double, term: Array[Double]): Unit = {
    var at = 0
    while (at < target.length) {
      target(at) += factor * term(at)
      at += 1
    }
  }
}

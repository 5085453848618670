package firesteel.train.fullbatch

import firesteel.nn.Precision
import firesteel.nn.tensors.{ValueStore, Values}
import firesteel.train.transfer.Scratch

/**
 * The full-batch solvers' arithmetic on whole vectors of doubles, which may be on the heap or on
 * disk. The results have the same bits in both cases.
 */
private[fullbatch] object VectorLoops {

  /** A block of this many values stays in the L1 cache between being updated and being read again. */
  private val BlockLength: Int = 1024

  /** Returns `point + size * direction` as a new vector. */
  def moved(
      point: ValueStore,
      size: Double,
      direction: ValueStore,
      scratch: Scratch): ValueStore = {
    val result = scratch.copyOf(point, Precision.Double)
    update(result, size, direction, scale = 1)
    result
  }

  def dot(left: ValueStore, right: ValueStore): Double = {
    var sum = 0.0
    inBlocks(left, right, right, changes = false)((a, b, _, from, until) =>
      sum += dot(a, b, from, until))
    sum
  }

  def norm(vector: ValueStore): Double = math.sqrt(dot(vector, vector))

  /** Sets `target` to `(target + factor * term) * scale`. */
  def update(target: ValueStore, factor: Double, term: ValueStore, scale: Double): Unit =
    inBlocks(target, term, term, changes = true) { (values, terms, _, from, until) =>
      update(values, factor, terms, scale, from, until)
    }

  /** Does `update`, and in the same pass takes the result's dot product with `next`. */
  def updateAndDot(
      target: ValueStore,
      factor: Double,
      term: ValueStore,
      scale: Double,
      next: ValueStore): Double = {
    var sum = 0.0
    inBlocks(target, term, next, changes = true) { (values, terms, others, from, until) =>
      update(values, factor, terms, scale, from, until)
      sum += dot(values, others, from, until)
    }
    sum
  }

  private trait BlockLoop {
    def apply(a: Array[Double], b: Array[Double], c: Array[Double], from: Int, until: Int): Unit
  }

  /** Runs `loop` over three vectors. It may change the first, if `changes` is set. */
  private def inBlocks(a: ValueStore, b: ValueStore, c: ValueStore, changes: Boolean)(
      loop: BlockLoop): Unit = {
    def run(first: Values, second: Values, third: Values): Unit =
      for (from <- 0 until first.length by BlockLength) {
        val until = from + BlockLength.min(first.length - from)
        loop(first.toDoubles, second.toDoubles, third.toDoubles, from, until)
      }
    (a, b, c) match {
      case (first: Values, second: Values, third: Values) => run(first, second, third)
      case _ => ValueStore.inChunks(a.length) { (from, count) =>
          val first = a.read(from, count)
          val second = if (b eq a) first else b.read(from, count)
          run(first, second, if (c eq b) second else c.read(from, count))
          if (changes) a.write(from, first)
        }
    }
  }

  private def update(
      values: Array[Double],
      factor: Double,
      terms: Array[Double],
      scale: Double,
      from: Int,
      until: Int): Unit = {
    var at = from
    while (at < until) {
      values(at) = (values(at) + factor * terms(at)) * scale
      at += 1
    }
  }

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
}

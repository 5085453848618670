package firesteel.train.fullbatch

import breeze.optimize.NaNHistory

import firesteel.nn.tensors.ValueStore
import firesteel.train.checkpoint.Snapshot
import firesteel.train.fullbatch.VectorLoops.{dot, update, updateAndDot}
import firesteel.train.transfer.Scratch

/**
 * L-BFGS's approximation of the inverse Hessian: its latest steps, each with the change in the
 * gradient that it caused. It owns those vectors.
 */
private[fullbatch] final class InverseHessian(scratch: Scratch) {
  private final class Correction(val step: ValueStore, val change: ValueStore) {
    val curvature: Double = dot(step, change)
  }

  /** The newest comes first. */
  private var corrections: Vector[Correction] = Vector.empty

  def add(step: ValueStore, change: ValueStore): Unit = {
    keep(InverseHessian.Corrections - 1)
    corrections +:= new Correction(step, change)
  }

  def clear(): Unit = keep(0)

  /**
   * The search direction, by the two-loop recursion. To halve the memory traffic, each pass over it
   * both adds one vector and takes its dot product with the next.
   */
  def direction(gradient: ValueStore): ValueStore = {
    if (corrections.headOption.exists(newest => !(newest.curvature >= 0))) throw new NaNHistory
    val result = scratch.copyOf(gradient)
    if (corrections.isEmpty) update(result, 0, result, scale = -1)
    else {
      val newest = corrections.head
      val alphas = new Array[Double](corrections.length)
      var product = dot(newest.step, result)
      for ((own, at) <- corrections.zipWithIndex) {
        alphas(at) = product / own.curvature
        if (alphas(at).isNaN) throw new NaNHistory
        val (scale, next) = corrections.lift(at + 1) match {
          case Some(older) => (1.0, older.step)
          case None => (newest.curvature / dot(newest.change, newest.change), own.change)
        }
        product = updateAndDot(result, -alphas(at), own.change, scale, next)
      }
      for ((own, at) <- corrections.zipWithIndex.reverse) {
        val factor = alphas(at) - product / own.curvature
        if (at == 0) update(result, factor, own.step, scale = -1)
        else product = updateAndDot(result, factor, own.step, 1, corrections(at - 1).change)
      }
    }
    result
  }

  def addedTo(snapshot: Snapshot): Snapshot = snapshot
    .addSeries("step", corrections.map(_.step))
    .addSeries("gradientChange", corrections.map(_.change))

  def restore(saved: Snapshot): Unit =
    for ((step, change) <- saved.series("step").zip(saved.series("gradientChange")).reverse) {
      add(scratch.copyOf(step), scratch.copyOf(change))
    }

  private def keep(count: Int): Unit = {
    for (old <- corrections.drop(count)) Seq(old.step, old.change).foreach(scratch.free)
    corrections = corrections.take(count)
  }
}

private[fullbatch] object InverseHessian {

  /** The number of past steps that are kept, as in Spark. */
  val Corrections: Int = 10
}

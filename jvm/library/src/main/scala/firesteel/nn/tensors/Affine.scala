package firesteel.nn.tensors

/**
 * The map `x * scale + shift`, with a scale above 0 and a shift for each feature. It describes the
 * standardization of features or labels, which `Fold` can merge into a layer's weights.
 */
private[firesteel] final class Affine(val scales: Array[Double], val shifts: Array[Double])
    extends Serializable {
  val size: Int = scales.length
  val isShifted: Boolean = shifts.exists(_ != 0)

  def apply(at: Int, value: Double): Double = value * scales(at) + shifts(at)

  def inverse: Affine =
    new Affine(scales.map(1 / _), Array.tabulate(size)(at => -shifts(at) / scales(at)))

  def unshifted: Affine = Affine.scaling(scales)

  def slice(from: Int, count: Int): Affine =
    new Affine(scales.slice(from, from + count), shifts.slice(from, from + count))

  /** The map of a longer row, in which these values start at `offset` and the others are unchanged. */
  def within(offset: Int, length: Int): Affine = new Affine(
    (Array.fill(offset)(1.0) ++ scales).padTo(length, 1.0),
    (new Array[Double](offset) ++ shifts).padTo(length, 0.0))

  /** The same map for a row of another length, if this one treats all values alike. */
  def spreadOver(length: Int): Option[Affine] =
    if (scales.exists(_ != scales.head) || shifts.exists(_ != shifts.head)) None
    else Some(Affine.uniform(length, scales.head, shifts.head))
}

private[firesteel] object Affine {
  def scaling(scales: Array[Double]): Affine = new Affine(scales, new Array(scales.length))

  def uniform(size: Int, scale: Double, shift: Double): Affine =
    new Affine(Array.fill(size)(scale), Array.fill(size)(shift))
}

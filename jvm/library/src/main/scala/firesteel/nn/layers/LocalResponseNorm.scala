package firesteel.nn

import firesteel.nn.tensors.Kernel

/** `y = x / (k + alpha / size * Σ x²)^beta`, summing over `size` neighbouring channels. */
final case class LocalResponseNorm(
    size: Int,
    alpha: Double = 1e-4,
    beta: Double = 0.75,
    k: Double = 1.0)
    extends NativeLayer {
  require(
    size > 0 && k > 0 && alpha >= 0 && java.lang.Double.isFinite(beta),
    s"LocalResponseNorm needs size and k above 0, alpha of 0 or more and a finite beta, but got $this.")

  override def outputShape(input: Shape): Shape = input

  private[nn] override def nativeKernel(input: Shape): Kernel =
    Kernel("localResponseNorm")
      .over(input)
      .sizes("size" -> size)
      .reals("alpha" -> alpha, "beta" -> beta, "k" -> k)
}

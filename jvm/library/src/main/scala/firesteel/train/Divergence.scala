package firesteel.train

/** Stops a fit whose loss has become NaN or infinite, and tells the user how to fix that. */
private[train] object Divergence {
  def check(loss: Double, when: => String, fix: String): Unit =
    if (!java.lang.Double.isFinite(loss)) {
      throw new ArithmeticException(s"The loss is $loss at $when. $fix")
    }
}

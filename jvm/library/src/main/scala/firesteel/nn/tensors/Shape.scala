package firesteel.nn

/** The sizes of one row, or of a parameter: `Shape(784)`, or `Shape(channels, height, width)`. */
final case class Shape(sizes: Int*) {
  require(sizes.nonEmpty && sizes.forall(_ > 0), s"A shape needs sizes above 0, but got $this.")

  /** The number of elements. */
  val size: Int = Shape.checkedCount(sizes.map(BigInt(_)).product, s"The shape $this")

  def rank: Int = sizes.length

  private[firesteel] def channels: Int = sizes.head

  /** The positions at which every channel has a value: 1 for a flat row. */
  private[firesteel] def pixels: Int = size / channels

  override def toString: String = sizes.mkString("[", ", ", "]")
}

object Shape {

  /** The longest array that a JVM makes, less a little for what travels with one. */
  private[nn] val MaxElements: Int = Int.MaxValue - 16

  /** Returns `count` if one array can hold that many values. `holder` is the message's subject. */
  private[firesteel] def checkedCount(count: BigInt, holder: => String): Int = {
    require(
      count <= MaxElements,
      s"$holder would hold $count values, but the limit is $MaxElements. Make it smaller.")
    count.toInt
  }
}

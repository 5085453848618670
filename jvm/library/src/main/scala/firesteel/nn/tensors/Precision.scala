package firesteel.nn

/**
 * The number type of a network's weights and arithmetic.
 *
 * @param bytes the size of a stored weight, which is a float in every precision but `Double`
 */
sealed abstract class Precision(val name: String, private[firesteel] val bytes: Int)
    extends Serializable {

  /** The precision in which weights are stored. */
  private[firesteel] def stored: Precision = if (this == Precision.Double) this else Precision.Float

  override def toString: String = name
}

object Precision {
  case object Float extends Precision("float", 4)
  case object Double extends Precision("double", 8)

  /**
   * As `Float`, but linear layers and direct convolutions round their operands to bfloat16 and sum
   * in float. For inference, a transformer also stores its activations in bfloat16, and so does a
   * convolutional network after its first few layers. A CPU without the instruction computes in
   * float.
   */
  case object BFloat16 extends Precision("bfloat16", 4)

  /**
   * For inference, the linear layers and convolutions of a network's body multiply in int8. All
   * else is as in `BFloat16` on a CPU that has its instructions, and as in `Float` on any other.
   */
  private[firesteel] val Int8: Precision = new Precision("int8", 4) {
    protected def readResolve(): AnyRef = Int8
  }

  /**
   * `BFloat16` on a CPU that runs it faster than `Float`, and otherwise `Float`. It is replaced by
   * one of those where a network starts, so no running network has it.
   */
  private[firesteel] val Auto: Precision = new Precision("auto", 4) {
    protected def readResolve(): AnyRef = Auto
  }

  private[firesteel] val byName: Map[String, Precision] =
    Seq[Precision](Float, Double, BFloat16).map(precision => precision.name -> precision).toMap

  private[firesteel] def named(name: String): Precision = byName.getOrElse(
    name,
    throw new IllegalArgumentException(
      s"The precision must be one of ${byName.keys.mkString(", ")}, but got '$name'."))
}

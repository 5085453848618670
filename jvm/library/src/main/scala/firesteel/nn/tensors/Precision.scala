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

  /** The name that the native library is given. It knows int8 only as an option of some kernels. */
  private[nn] def nativeName: String = if (this == Precision.Int8) stored.name else name

  override def toString: String = name
}

object Precision {
  case object Float extends Precision("float", 4)
  case object Double extends Precision("double", 8)

  /**
   * As `Float`, but linear layers and direct convolutions round their operands to bfloat16 and sum
   * in float. For inference, a transformer also stores its activations in bfloat16. A CPU without
   * the instruction computes in float.
   */
  case object BFloat16 extends Precision("bfloat16", 4)

  /** As `Float`, but for inference, linear layers multiply a sequence's steps in int8. */
  private[firesteel] val Int8: Precision = new Precision("int8", 4) {
    protected def readResolve(): AnyRef = Int8
  }

  private[firesteel] val byName: Map[String, Precision] =
    Seq[Precision](Float, Double, BFloat16).map(precision => precision.name -> precision).toMap

  private[firesteel] def named(name: String): Precision = byName.getOrElse(
    name,
    throw new IllegalArgumentException(
      s"The precision must be one of ${byName.keys.mkString(", ")}, but got '$name'."))
}

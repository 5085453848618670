package firesteel.nn

import java.util.SplittableRandom

/** A named array that a layer asks its network for: a trained weight, or a part of its state. */
final case class Parameter(name: String, shape: Shape, init: Init) {
  private[nn] def saved: Boolean = init != Init.Unsaved
}

object Parameter {

  /** A `weight` whose first size is its outputs, and perhaps a `bias`, drawn as PyTorch draws them. */
  private[nn] def affine(weight: Shape, bias: Boolean): Seq[Parameter] = {
    val init = Init.uniform(1 / math.sqrt(weight.pixels.toDouble))
    val matrix = Parameter("weight", weight, init)
    if (bias) Seq(matrix, Parameter("bias", Shape(weight.channels), init)) else Seq(matrix)
  }
}

/** Draws a parameter's initial values. */
trait Init extends Serializable {
  def draw(random: SplittableRandom): Double
}

object Init {

  /** Marks an array that no weight file holds. It starts at zero, also in a loaded network. */
  private[nn] object Unsaved extends Init {
    override def draw(random: SplittableRandom): Double = 0
  }

  def constant(value: Double): Init = _ => value

  /** Uniform between `-bound` and `bound`. */
  def uniform(bound: Double): Init = random => (2 * random.nextDouble() - 1) * bound
}

/** Where a parameter lies in a network's flat vector, in row-major order. */
final case class Slice(name: String, shape: Shape, offset: Int)

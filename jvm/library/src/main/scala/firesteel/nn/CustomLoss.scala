package firesteel.nn

import java.util.Arrays

import scala.util.control.NonFatal

import firesteel.Messages
import firesteel.nn.tensors.Values

/** Calls a [[Loss]] that a user wrote, row by row on the heap, and checks what it returns. */
private[firesteel] object CustomLoss {

  /**
   * The sum of each row's loss times its weight. With `gradient`, it also writes the derivative of
   * that sum into the array.
   *
   * If the network's outputs or the weighted gradient overflow, this returns a sum that is not
   * finite, as the built-in losses do, and does not throw. The line search of L-BFGS tries updates
   * that are far too large, and relies on such a sum to back off.
   */
  def weightedSum(
      loss: Loss,
      outputs: DenseTensor,
      targets: DenseTensor,
      weights: Array[Double],
      gradient: Option[Array[Double]],
      precision: Precision): Double = {
    var sum = 0.0
    for (row <- weights.indices if weights(row) != 0) {
      // Each call gets its own copies, so a loss may use its arguments as scratch space.
      def output: Array[Double] = rowOf(outputs, row)
      def target: Array[Double] = rowOf(targets, row)
      val rowLoss =
        if (Values.of(output).allFinite) value(loss, output, target) else Double.NaN
      sum += weights(row) * rowLoss
      for (all <- gradient if java.lang.Double.isFinite(rowLoss)) {
        val slopes = checkedGradient(loss, output, target)
        for (i <- slopes.indices) {
          val weighted = weights(row) * slopes(i)
          if (Values.isFiniteIn(precision, weighted)) all(row * slopes.length + i) = weighted
          else sum = Double.PositiveInfinity
        }
      }
    }
    sum
  }

  /**
   * One row's loss. `output` and `target` are by-name, and are evaluated again for an error
   * message, because the loss may have overwritten the arrays that it was given.
   */
  def value(loss: Loss, output: => Array[Double], target: => Array[Double]): Double = {
    val result = naming(loss)(loss.value(output, target))
    if (result.isNaN || result.isNegInfinity) refuseResult(loss, s"value $result", output, target)
    result
  }

  /** One row's gradient. It throws unless that has a finite value for each output. */
  private def checkedGradient(
      loss: Loss,
      output: => Array[Double],
      target: => Array[Double]): Array[Double] = {
    val argument = output
    val slopes = naming(loss)(loss.gradient(argument, target))
    require(
      slopes != null && slopes.length == argument.length,
      s"The loss $loss gave a gradient of ${if (slopes == null) 0 else slopes.length} values for " +
        s"a row of ${argument.length} outputs. Return one value for each output.")
    if (!Values.of(slopes).allFinite)
      refuseResult(loss, s"gradient ${shown(slopes)}", output, target)
    slopes
  }

  /** Runs the user's code, and puts the name of the loss into any exception that it throws. */
  private def naming[A](loss: Loss)(call: => A): A =
    try call
    catch {
      case NonFatal(cause) =>
        throw new RuntimeException(s"The loss $loss failed. ${Messages.reason(cause)}", cause)
    }

  private def refuseResult(
      loss: Loss,
      result: String,
      output: Array[Double],
      target: Array[Double]): Nothing = throw new ArithmeticException(
    s"The loss $loss gave the $result for the output ${shown(output)} and the target " +
      s"${shown(target)}. Check it for a logarithm of 0, a division by 0 or an overflow there.")

  private def rowOf(batch: DenseTensor, row: Int): Array[Double] =
    Arrays.copyOfRange(batch.values, row * batch.shape.size, (row + 1) * batch.shape.size)

  private def shown(values: Array[Double]): String =
    values.take(10).mkString("[", ", ", if (values.length > 10) ", ...]" else "]")
}

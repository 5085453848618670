package firesteel.nn.plan

import firesteel.bridge.Native
import firesteel.nn.{Engine, Precision}
import firesteel.nn.tensors.Kernel

/**
 * What a kernel needs from the planner and what it can do, as the [[Engine]] that runs it declares.
 *
 * @param rereadsInputs whether its backward pass reads its inputs. Training keeps only the values
 *   that are read again
 * @param addsGradient whether it can add its input's gradient to an earlier one
 * @param overwritesInput whether it can write that gradient over its first input, and reads no
 *   other input again
 * @param replays whether computing its output again costs less than keeping it
 * @param offersBFloat16 whether, on this CPU, it can read and write bfloat16 for inference
 * @param offersInt8 whether it can quantize its input and its weights, and multiply in int8
 */
private[firesteel] final case class Needs(
    rereadsInputs: Boolean,
    rereadsOutput: Boolean,
    addsGradient: Boolean = false,
    overwritesInput: Boolean = false,
    replays: Boolean = false,
    takesSparseRows: Boolean = false,
    offersBFloat16: Boolean = false,
    offersInt8: Boolean = false)

/**
 * An engine's answer when it is asked to run a kernel: the memory layouts that it would read and
 * write, as `Layout.of` decodes them, and its [[Needs]].
 */
private[plan] final case class Offer(inputLayout: Int, outputLayout: Int, needs: Needs)

private[plan] object Offer {

  /** Asks the native library. Gives `None` if the engine has no such kernel for these options. */
  def of(engine: Engine, precision: Precision, kernel: Kernel): Option[Offer] = {
    val terms =
      Native.api.offer(engine.name, precision.name, kernel.kind, kernel.names, kernel.values)
    terms.headOption.map { inputLayout =>
      val needs = Needs(
        rereadsInputs = terms(2) != 0,
        rereadsOutput = terms(3) != 0,
        addsGradient = terms(4) != 0,
        overwritesInput = terms(5) != 0,
        replays = terms(6) != 0,
        takesSparseRows = terms(7) != 0,
        offersBFloat16 = terms(8) != 0,
        offersInt8 = terms(9) != 0)
      Offer(inputLayout, terms(1), needs)
    }
  }
}

package firesteel.nn

import scala.collection.mutable

import firesteel.bridge.Native
import firesteel.nn.tensors.{TensorFormat, Values, Workspace}

/**
 * Computes losses on one network's outputs. A built-in loss runs as a native kernel, and a user's
 * loss runs in the JVM. `workspace` owns the network's native memory, and `engine` says which
 * library supplies its kernels.
 */
private[nn] final class LossRunner(workspace: Workspace, engine: Engine) {
  private val targets = workspace.storage(Precision.Double)
  private val rowWeights = workspace.storage(Precision.Double)

  /** The kernels always write a gradient. It goes here when the caller wants none. */
  private val discardedGradient = workspace.storage()

  /** The native losses. Only the latest few are kept, as a caller may make one for each batch. */
  private val handles = mutable.LinkedHashMap.empty[NativeLoss, Long]

  /** Returns the sum of each row's loss times its weight, and writes its derivative to `gradient`. */
  def apply(
      loss: Loss,
      output: NativeTensor,
      target: Tensor,
      weights: Array[Double],
      gradient: Option[NativeTensor]): Double = {
    val rows = output.rows
    val shape = loss.targetShape(output.shape)
    def hint: String = loss match {
      case _: SoftmaxLoss => " A row's target is its class index."
      case _: NativeLoss => ""
      case _ => " A loss states the shape of its target by overriding targetShape."
    }
    require(
      target.rows == rows && target.shape == shape,
      s"$loss needs a target of $rows rows of shape $shape, " +
        s"but got ${target.rows} of ${target.shape}.$hint")
    require(weights.length == rows, s"$rows rows need as many weights, but got ${weights.length}.")
    loss match {
      case builtIn: NativeLoss => runKernel(builtIn, output, target, weights, gradient)
      case _ => runInJvm(loss, output, target, weights, gradient)
    }
  }

  /** Copies the outputs to the heap for a user's loss, and copies its gradient back. */
  private def runInJvm(
      loss: Loss,
      output: NativeTensor,
      target: Tensor,
      weights: Array[Double],
      gradient: Option[NativeTensor]): Double = {
    val onHeap = gradient.map(_ => DenseTensor.zeros(output.rows, output.shape))
    val sum = CustomLoss.weightedSum(
      loss,
      output.toDense,
      target.toDense,
      weights,
      onHeap.map(_.values),
      workspace.precision)
    for (native <- gradient; values <- onHeap) native.assign(values)
    sum
  }

  /** Copies the targets and the rows' weights to native memory, and runs the loss there. */
  private def runKernel(
      loss: NativeLoss,
      output: NativeTensor,
      target: Tensor,
      weights: Array[Double],
      gradient: Option[NativeTensor]): Double = {
    val shape = target.shape
    targets.reserve(target.length)
    val format = TensorFormat.native(shape, workspace.precision)
    // This wraps the `targets` buffer in a tensor only to copy `target` into it.
    new NativeTensor(target.rows, shape, format, targets, workspace, () => true)
      .assign(target)
    rowWeights.load(Values.of(weights))
    Native.api.loss(
      workspace.id,
      handles.getOrElseUpdate(loss, createHandle(loss)),
      output.rows,
      output.shape.size,
      output.id,
      targets.id,
      rowWeights.id,
      gradient.fold(discardedGradient.reserve(output.length).id)(_.id))
  }

  /** Creates the native object of a loss. It first frees the oldest one if there are too many. */
  private def createHandle(loss: NativeLoss): Long = {
    if (handles.size >= LossRunner.MaxHandles) {
      handles.remove(handles.head._1).foreach(workspace.handles.release)
    }
    val kernel = loss.kernel
    val handle = Native.api.createLoss(
      workspace.id,
      engine.name,
      kernel.kind,
      kernel.names,
      kernel.values,
      loss.outputWeights.toArray)
    workspace.handles.own(handle)
  }
}

private object LossRunner {
  private val MaxHandles: Int = 4
}

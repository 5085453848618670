package firesteel.nn

import scala.collection.mutable

import firesteel.bridge.Native
import firesteel.nn.tensors.{Values, TensorFormat, Workspace}

/** Runs an engine's losses on one network's outputs. */
private[nn] final class Losses(workspace: Workspace, engine: Engine) {
  private val targets = workspace.storage(Precision.Double)
  private val rowWeights = workspace.storage(Precision.Double)
  private val unwantedGradient = workspace.storage()

  /** The few latest, since a caller may make a new loss for each step. */
  private val handles = mutable.LinkedHashMap.empty[Loss, Long]

  /** The sum of each row's loss times its weight. */
  def apply(
      loss: Loss,
      output: NativeTensor,
      target: Tensor,
      weights: Array[Double],
      gradient: Option[NativeTensor]): Double = {
    val rows = output.rows
    val shape = loss.targetShape(output.shape)
    def hint: String = if (shape == output.shape) "" else " A row's target is its class index."
    require(
      target.rows == rows && target.shape == shape,
      s"$loss needs a target of $rows rows of shape $shape, " +
        s"but got ${target.rows} of ${target.shape}.$hint")
    require(weights.length == rows, s"$rows rows need as many weights, but got ${weights.length}.")
    targets.reserve(Tensor.length(rows, shape.size))
    val format = TensorFormat.native(shape, workspace.precision)
    new NativeTensor(rows, shape, format, targets, workspace, () => true)
      .assign(target)
    rowWeights.load(Values.of(weights))
    Native.api.loss(
      workspace.id,
      handles.getOrElseUpdate(loss, create(loss)),
      rows,
      output.shape.size,
      output.id,
      targets.id,
      rowWeights.id,
      gradient.fold(unwantedGradient.reserve(output.length).id)(_.id))
  }

  private def create(loss: Loss): Long = {
    if (handles.size >= Losses.Kept) {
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

private object Losses {
  private val Kept: Int = 4
}

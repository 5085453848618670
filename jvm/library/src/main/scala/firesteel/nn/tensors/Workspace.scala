package firesteel.nn.tensors

import scala.collection.mutable

import firesteel.bridge.{Handles, Native}
import firesteel.nn.{Engine, Layout, Precision, Shape}

/** A running network's threads and scratch space, and the owner of all its native objects. */
private[nn] final class Workspace(val precision: Precision, threads: Int) {
  val handles: Handles = new Handles

  lazy val id: Long = handles.own(Native.api.createWorkspace(precision.name, threads))

  /** Staging buffers for values on their way to or from the JVM's heap. */
  val staging: Map[Precision, Storage] =
    Seq(Precision.Float, Precision.Double).map(each => each -> storage(each)).toMap

  private val reorders = mutable.Map.empty[(Engine, Kernel), Long]

  def isDouble: Boolean = precision == Precision.Double

  def storage(wanted: Precision = precision): Storage = new Storage(handles, wanted.stored)

  /** The handle of the native layer with which an engine converts to or from its own [[Layout]]. */
  def reorder(engine: Engine, shape: Shape, from: Layout, to: Layout): Long = {
    val kernel = Kernel("reorder")
      .over(shape)
      .sizes("inputs" -> 1, "inputLayout" -> from.code, "outputLayout" -> to.code)
    reorders.getOrElseUpdate(engine -> kernel, layer(engine, kernel, noWeights, 0, noState, 0))
  }

  /**
   * Creates a native layer and returns its handle. It reads its parameters from `weights`, and its
   * buffers from `state`, at the given offsets.
   */
  def layer(
      engine: Engine,
      kernel: Kernel,
      weights: Storage,
      weightOffset: Int,
      state: Storage,
      stateOffset: Int,
      table: Long = Native.NoHandle): Long = {
    val layer = Native.api.createLayer(
      id,
      engine.name,
      kernel.kind,
      kernel.names,
      kernel.values,
      weights.id,
      weightOffset,
      state.id,
      stateOffset,
      table)
    handles.own(layer)
  }

  private lazy val noWeights: Storage = storage().reserve(0)
  private lazy val noState: Storage = storage(Precision.Double).reserve(0)
}

package firesteel.nn.tensors

import java.lang.ref.Reference

import firesteel.bridge.{Handles, Native}
import firesteel.nn.Precision

/**
 * An array of floats or doubles in native memory, which `handles` owns. It grows on demand. Growing
 * discards its values, and changes the `id` by which native calls refer to it.
 */
private[nn] final class Storage(handles: Handles, val precision: Precision) {
  private var capacity: Int = -1
  private var handle: Long = Native.NoHandle

  def id: Long = handle

  def reserve(length: Int): this.type = {
    if (length > capacity) {
      handles.release(handle)
      capacity = -1
      handle = handles.own(Native.api.createTensor(precision == Precision.Double, length))
      capacity = length
    }
    this
  }

  def read(offset: Int, length: Int): Array[Double] =
    fill(Values.zeros(length, Precision.Double), offset).toDoubles

  def readValues(offset: Int, length: Int): Values = fill(Values.zeros(length, precision), offset)

  private def fill(values: Values, offset: Int): Values = {
    try values.read(handle, offset)
    finally Reference.reachabilityFence(handles)
    values
  }

  /** Makes room for `values`, and writes them from the start. */
  def load(values: Values): this.type = {
    values.write(reserve(values.length).id, 0)
    this
  }

  def zero(length: Int): Unit =
    Native.api.scatterFloats(handle, length, Array.emptyIntArray, Array.emptyFloatArray)

  def write(offset: Int, values: Array[Double]): Unit =
    Native.api.writeDoubles(handle, offset, values)
}

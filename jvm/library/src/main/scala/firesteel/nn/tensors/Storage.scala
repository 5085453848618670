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
    try values.fromNative(handle, offset)
    finally Reference.reachabilityFence(handles)
    values
  }

  /** The first `size` values, as a store. It is valid until this grows or is closed. */
  def store(size: Int): ValueStore = new ValueStore {
    override def precision: Precision = Storage.this.precision.stored
    override def length: Int = size

    override def readInto(from: Int, target: Values, at: Int, count: Int): Unit =
      if (count == target.length) fill(target, from)
      else ValueStore.inChunks(count) { (done, next) =>
        readValues(from + done, next).copyTo(0, target, at + done, next)
      }

    override def writeFrom(at: Int, source: Values, from: Int, count: Int): Unit =
      if (count == source.length) source.toNative(handle, at)
      else ValueStore.inChunks(count) { (done, next) =>
        source.read(from + done, next).toNative(handle, at + done)
      }
  }

  /** Makes room for `values`, and writes them from the start. */
  def load(values: Values): this.type = {
    values.toNative(reserve(values.length).id, 0)
    this
  }

  def zero(length: Int): Unit =
    Native.api.scatterFloats(handle, length, Array.emptyIntArray, Array.emptyFloatArray)

  def write(offset: Int, values: Array[Double]): Unit =
    Native.api.writeDoubles(handle, offset, values)
}

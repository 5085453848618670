package firesteel.nn.runtime

import scala.collection.mutable

import firesteel.bridge.{Handles, Native}
import firesteel.nn.Slice
import firesteel.nn.tensors.{Storage, Values}

/**
 * A model's weights in native memory, with which networks of one plan and precision may score
 * concurrently. They also share the forms into which their layers pack the weights for the kernels.
 *
 * A layer's floats are loaded just before its first pass, and freed after it if the layer reads
 * only the packed form from then on. So the model never needs room for both at once.
 *
 * @param owner frees the memory. It must outlive the networks
 */
private[firesteel] final class SharedWeights(owner: Handles) {
  private val byRange = mutable.Map.empty[(Int, Int), SharedLayerWeights]

  /**
   * The weights of one layer, whose parameters are the consecutive `slices` of `all`. It keeps no
   * reference to `all`, so that a model can be garbage-collected.
   */
  private[runtime] def ofLayer(all: Values, slices: Seq[Slice]): SharedLayerWeights = synchronized {
    val offset = slices.headOption.fold(0)(_.offset)
    val length = slices.map(_.shape.size).sum
    byRange.getOrElseUpdate(offset -> length, new SharedLayerWeights(load(all, offset, length)))
  }

  /** It copies a chunk at a time, so that no large array is made on the heap. */
  private def load(all: Values, offset: Int, length: Int): Storage = {
    val storage = new Storage(owner, all.precision).reserve(length)
    var chunk = Values.zeros(0, all.precision)
    for (done <- 0 until length by Values.Chunk) {
      val count = Values.Chunk.min(length - done)
      if (chunk.length != count) chunk = Values.zeros(count, all.precision)
      all.copyTo(offset + done, chunk, 0, count)
      chunk.toNative(storage.id, done)
    }
    Native.api.seal(storage.id)
    storage
  }
}

/** The read-only weights of one layer. */
private[runtime] final class SharedLayerWeights(val storage: Storage) {
  @volatile
  private var isPacked: Boolean = false

  /**
   * Runs `pass`, which is a forward pass of the native `layer` on `rows` dense rows. Until the
   * floats have been freed, passes run one at a time, so that none is reading them when that
   * happens.
   */
  def forward(layer: Long, rows: Int)(pass: => Unit): Unit =
    if (isPacked) pass
    else synchronized {
      pass
      // A pass on no rows does not reach the kernel, and so packs nothing.
      if (!isPacked && rows > 0) {
        Native.api.freePackedWeights(layer)
        isPacked = true
      }
    }
}

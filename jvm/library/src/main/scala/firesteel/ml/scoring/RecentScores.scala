package firesteel.ml.scoring

import java.util.LinkedHashMap

import firesteel.data.{Blocks, Content}
import firesteel.nn.tensors.Heap

/** The [[ScoreBytes]] of a text or an image that has been scored. */
private[scoring] final class KnownScores(val bytes: Array[Byte]) {

  /** The reader's `repeatCounter`. It takes time to make, so that waits for the first repeat. */
  var repeatCounter: Option[() => Unit] = None
}

/**
 * A task's window: the scores of the inputs that it has seen most recently. When they take more
 * than `maxBytes` of heap, the least recently used ones are forgotten.
 */
private[scoring] final class RecentScores(maxBytes: Long) {
  private val inOrderOfUse = new LinkedHashMap[Content, KnownScores](16, 0.75f, true)
  private var heldBytes: Long = 0

  def get(content: Content): Option[KnownScores] = Option(inOrderOfUse.get(content))

  /** Adds an input that it does not have. One that would fill it alone is left out. */
  def add(content: Content, scores: KnownScores): Unit =
    if (heapBytes(content, scores) <= maxBytes) {
      inOrderOfUse.put(content, scores)
      heldBytes += heapBytes(content, scores)
      val oldestFirst = inOrderOfUse.entrySet.iterator
      while (heldBytes > maxBytes) {
        val oldest = oldestFirst.next()
        heldBytes -= heapBytes(oldest.getKey, oldest.getValue)
        oldestFirst.remove()
      }
    }

  def clear(): Unit = {
    inOrderOfUse.clear()
    heldBytes = 0
  }

  private def heapBytes(content: Content, scores: KnownScores): Long =
    content.heapBytes + scores.bytes.length + RecentScores.ObjectBytes
}

private[scoring] object RecentScores {

  /** Roughly what the objects of one entry take, apart from their arrays' elements. */
  private val ObjectBytes: Long = 400

  /** The window of one task. Those of an executor's tasks together take at most 1/16 of its heap. */
  def forTask(executorCores: Int): RecentScores =
    new RecentScores(Blocks.MaxHeapBytes.min(Heap.size / 16 / executorCores))
}

package firesteel.tabular.statistics

import java.util.Arrays

import scala.collection.mutable

/** A value, and how often it occurred. */
private[firesteel] final class Sampled[A](val value: A, var count: Long) extends Serializable

/**
 * A bottom-k sketch: the `capacity` distinct values with the lowest hashes, and their exact counts.
 * It is a random sample that does not depend on the values' order, or on how samples were merged.
 */
private[firesteel] final class DistinctSample[A](capacity: Int) extends Serializable {
  private val byHash = mutable.LongMap.empty[Sampled[A]]

  /** The greatest hash that may still be in the sample. */
  private var limit: Long = Long.MaxValue

  /** Counts a value, which is computed only if it joins the sample. Its hash loses its sign bit. */
  def add(hash: Long)(value: => A): Unit = add(hash >>> 1, 1, value)

  def addAll(other: DistinctSample[A]): Unit = {
    limit = limit.min(other.limit)
    for ((hash, item) <- other.byHash) add(hash, item.count, item.value)
  }

  /** The sampled values, in a random order. */
  def items: IndexedSeq[Sampled[A]] = {
    trim()
    sortedHashes.toVector.map(byHash)
  }

  /** The estimated share of all distinct values that the sample holds. */
  def share: Double = {
    trim()
    limit.toDouble / Long.MaxValue.toDouble
  }

  /** Lowers the limit until no more values than the capacity are left. */
  def trim(): Unit = {
    val hashes = sortedHashes
    if (hashes.length > capacity) limit = limit.min(hashes(capacity) - 1)
    for (hash <- hashes if hash > limit) byHash -= hash
  }

  /** Trimming sorts all hashes, so it waits until the sample has twice its capacity. */
  private def add(hash: Long, count: Long, value: => A): Unit = if (hash <= limit) {
    byHash.getOrElseUpdate(hash, new Sampled(value, 0)).count += count
    if (byHash.size >= 2 * capacity) trim()
  }

  private def sortedHashes: Array[Long] = {
    val hashes = byHash.keysIterator.toArray
    Arrays.sort(hashes)
    hashes
  }
}

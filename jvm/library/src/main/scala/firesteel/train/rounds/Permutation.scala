package firesteel.train.rounds

import org.apache.spark.sql.catalyst.expressions.XXH64

/**
 * Seeded random permutations that are computed one element at a time, so none is ever stored. Local
 * SGD shuffles its rows with them, which lets any task find a row's position by itself.
 */
private[firesteel] object Permutation {

  /** Derives an independent seed from `base` for each list of numbers. */
  def seed(base: Long, parts: Long*): Long =
    parts.foldLeft(base)((all, part) => XXH64.hashLong(part, all))

  /**
   * The position of `index` in a permutation of `size` elements. A Feistel cipher of four rounds
   * permutes the numbers below the next power of two. It is applied again until the result is below
   * `size`, which is known as cycle walking.
   */
  def apply(index: Long, size: Long, seed: Long): Long = {
    val bits = 64 - java.lang.Long.numberOfLeadingZeros(size - 1)
    val lowBits = bits / 2
    val lowMask = (1L << lowBits) - 1
    val highMask = (1L << (bits - lowBits)) - 1
    var high = index >>> lowBits
    var low = index & lowMask
    var place = size
    while (place >= size) {
      high ^= XXH64.hashLong(low, seed) & highMask
      low ^= XXH64.hashLong(high, seed + 1) & lowMask
      high ^= XXH64.hashLong(low, seed + 2) & highMask
      low ^= XXH64.hashLong(high, seed + 3) & lowMask
      place = high << lowBits | low
    }
    place
  }
}

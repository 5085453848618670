package firesteel.train

/**
 * The sizes, in bytes, of the results that a job's tasks return. They shape the tree of
 * [[OrderedTreeReduce]], and feed the memory check.
 *
 * @param fixed the part of one result that stays the same size when results are merged, such as the
 *   gradient of the weights outside embedding tables
 * @param growing the embedding rows in one result. Merging takes their union, so this part grows
 * @param joined the embedding rows of all results together
 */
private[firesteel] final case class ResultSizes(
    tasks: Int,
    fixed: Long,
    growing: Long = 0,
    joined: Long = 0) {
  def each: Long = fixed + growing
  def merged: Long = fixed + joined

  /** The total size once the results have been merged into this many parts. */
  def inParts(parts: Int): Long = parts * fixed + (tasks * growing).min(parts * joined)
}

private[firesteel] object ResultSizes {

  /**
   * The size as `spark.driver.maxResultSize` counts it. It allows 1/64 more for serialisation, and
   * 8 KiB for each task's metrics.
   */
  def serialized(bytes: Long, tasks: Int): Long = bytes + bytes / 64 + tasks * (8L << 10)
}

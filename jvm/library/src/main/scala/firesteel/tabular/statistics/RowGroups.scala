package firesteel.tabular.statistics

import java.util.Arrays

/**
 * The rows of a [[RowSample]], grouped by equal values.
 *
 * @param ofRow each row's group. Groups are numbered from 0, in the order of their values.
 */
private[firesteel] final class RowGroups private (val ofRow: Array[Int], val count: Int) {

  /** The number of rows in each group. */
  lazy val sizes: Array[Int] = {
    val all = new Array[Int](count)
    for (row <- ofRow.indices) all(ofRow(row)) += 1
    all
  }

  /** The chance that two different rows are in one group. */
  lazy val collisionRate: Double = {
    var pairs = 0.0
    for (group <- sizes.indices) pairs += sizes(group) * (sizes(group) - 1.0)
    pairs / (ofRow.length * (ofRow.length - 1.0)).max(1)
  }

  /** For each row, the previous row of its group, or -1 if it is the first. */
  lazy val partners: Array[Int] = {
    val latest = Array.fill(count)(-1)
    val all = new Array[Int](ofRow.length)
    for (row <- ofRow.indices) {
      all(row) = latest(ofRow(row))
      latest(ofRow(row)) = row
    }
    all
  }

  /** Splits each group by the groups of `other`. The parts of one group stay next to each other. */
  def splitBy(other: RowGroups): RowGroups = {
    val both = new Array[Double](ofRow.length)
    for (row <- both.indices) both(row) = ofRow(row).toDouble * other.count + other.ofRow(row)
    RowGroups.of(both)
  }

  /** For each group, the mean of its rows' `values`. */
  def means(values: Array[Double]): Array[Double] = {
    val all = new Array[Double](count)
    for (row <- ofRow.indices) all(ofRow(row)) += values(row) / sizes(ofRow(row))
    all
  }

  /** The groups of only these `rows`, numbered anew. */
  def among(rows: Array[Int]): RowGroups = RowGroups.of(rows.map(ofRow(_).toDouble))

  /** Each row's rank, from 0 to 1. Equal values share their mean rank. */
  def ranks: Array[Double] = {
    val starts = sizes.scanLeft(0)(_ + _)
    val all = new Array[Double](ofRow.length)
    for (row <- all.indices) all(row) = (starts(ofRow(row)) + sizes(ofRow(row)) / 2.0) / all.length
    all
  }
}

private[firesteel] object RowGroups {

  /** Groups rows by their `values`. All NaNs form one group, which is the last. */
  def of(values: Array[Double]): RowGroups = {
    val sorted = values.clone()
    Arrays.sort(sorted)
    // This moves the distinct values to the front, where each row then finds its own.
    var count = 0
    for (at <- sorted.indices) {
      if (count == 0 || java.lang.Double.compare(sorted(count - 1), sorted(at)) != 0) {
        sorted(count) = sorted(at)
        count += 1
      }
    }
    val ofRow = new Array[Int](values.length)
    for (row <- values.indices) ofRow(row) = Arrays.binarySearch(sorted, 0, count, values(row))
    new RowGroups(ofRow, count)
  }
}

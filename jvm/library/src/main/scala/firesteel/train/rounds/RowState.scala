package firesteel.train.rounds

import firesteel.nn.Tensor
import firesteel.nn.tensors.Values

/**
 * Some rows of a table on their way to or from workers. The ids rise.
 *
 * @param weights after a synchronous round, the gradient
 * @param memory what the solver remembers of them, row by row
 */
private[firesteel] final case class RowState(ids: Array[Int], weights: Values, memory: Values) {
  def bytes: Long = RowOutcome.BytesBesideARow.toLong * ids.length + weights.bytes + memory.bytes
  def allFinite: Boolean = weights.allFinite
}

/**
 * What some workers made of a table's rows. Each is the mean over the workers that read it, so a
 * rare row's step is not watered down by those that never saw it.
 *
 * @param dataRows for each row, how many rows of data those workers had
 */
private[firesteel] final case class RowOutcome(state: RowState, dataRows: Array[Long]) {
  private def ids: Array[Int] = state.ids

  def merge(later: RowOutcome): RowOutcome =
    if (later.ids.isEmpty) this
    else if (ids.isEmpty) later
    else {
      val merged = blank(RowOutcome.union(ids, later.ids))
      merged.takeIn(this)
      merged.takeIn(later)
      merged
    }

  /** Makes a gradient the mean over all workers, who had `rows` rows of data, and gives it. */
  def scaleToMeanGradient(rows: Long): Values = {
    val width = widthOf(state.weights)
    // The workers that did not read a row have a gradient of zero for it.
    val zeros = Values.zeros(width, state.weights.precision)
    for (at <- ids.indices if dataRows(at) < rows) {
      state.weights.blend(at * width, zeros, 0, width, 1 - dataRows(at).toDouble / rows.toDouble)
    }
    state.weights
  }

  private def widthOf(values: Values): Int = values.length / ids.length.max(1)

  private def blank(all: Array[Int]): RowOutcome = {
    def room(like: Values): Values =
      Values.zeros(Tensor.length(all.length, widthOf(like)), like.precision)
    RowOutcome(RowState(all, room(state.weights), room(state.memory)), new Array(all.length))
  }

  /** This outcome has every id of `other`. */
  private def takeIn(other: RowOutcome): Unit = {
    var at = 0
    for (from <- other.ids.indices) {
      while (ids(at) != other.ids(from)) at += 1
      val share = other.dataRows(from).toDouble / (dataRows(at) + other.dataRows(from)).toDouble
      def mix(own: Values, theirs: Values): Unit = {
        val width = widthOf(own)
        if (dataRows(at) == 0) theirs.copyTo(from * width, own, at * width, width)
        else own.blend(at * width, theirs, from * width, width, share)
      }
      mix(state.weights, other.state.weights)
      mix(state.memory, other.state.memory)
      dataRows(at) += other.dataRows(from)
    }
  }
}

private[firesteel] object RowOutcome {

  /** Its id, and its count of rows of data. */
  val BytesBesideARow: Int = 12

  /** Of one worker, who had `rows` rows of data. */
  def of(state: RowState, rows: Long): RowOutcome = {
    val dataRows = new Array[Long](state.ids.length)
    java.util.Arrays.fill(dataRows, rows)
    RowOutcome(state, dataRows)
  }

  private def union(some: Array[Int], others: Array[Int]): Array[Int] = {
    val all = new Array[Int](some.length + others.length)
    var left = 0
    var right = 0
    var count = 0
    while (left < some.length || right < others.length) {
      // No id is as large as this, since a table's count is an Int too.
      val ours = if (left < some.length) some(left) else Int.MaxValue
      val theirs = if (right < others.length) others(right) else Int.MaxValue
      all(count) = ours.min(theirs)
      count += 1
      if (ours <= theirs) left += 1
      if (theirs <= ours) right += 1
    }
    java.util.Arrays.copyOf(all, count)
  }
}

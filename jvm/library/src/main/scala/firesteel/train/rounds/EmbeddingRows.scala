package firesteel.train.rounds

import firesteel.nn.Tensor
import firesteel.nn.tensors.Values

/**
 * Some rows of an embedding table, on their way back from a worker of [[LocalSgd]].
 *
 * @param ids the rows' ids, in ascending order
 * @param weights the rows' weights, or their gradient when a worker returns them in synchronous
 *   training, where the driver takes the optimizer step
 * @param optimizerState the optimizer's state for those rows, one row after another
 */
private[firesteel] final case class EmbeddingRows(
    ids: Array[Int],
    weights: Values,
    optimizerState: Values)

/**
 * The average of some workers' updates to an embedding table. Each row is averaged only over the
 * workers that looked it up, so a rare id's update is not diluted by workers that never saw it.
 *
 * @param table the table's position among the trained ones
 * @param state the averaged table rows
 * @param dataRows for each id, the total rows of data that those workers trained on
 */
private[firesteel] final case class AveragedEmbeddingRows(
    table: Int,
    state: EmbeddingRows,
    dataRows: Array[Long])
    extends WorkerUpdate {
  private def ids: Array[Int] = state.ids

  /** The average of the two, over the union of their ids, weighted by `dataRows`. */
  def merge(later: AveragedEmbeddingRows): AveragedEmbeddingRows =
    if (later.ids.isEmpty) this
    else if (ids.isEmpty) later
    else {
      val merged = blank(AveragedEmbeddingRows.union(ids, later.ids))
      merged.averageIn(this)
      merged.averageIn(later)
      merged
    }

  /** The number of values that each id has in `values`. */
  private def widthOf(values: Values): Int = values.length / ids.length.max(1)

  /** An instance of zeros for the ids `all`, with the widths and the precision of this one. */
  private def blank(all: Array[Int]): AveragedEmbeddingRows = {
    def room(like: Values): Values =
      Values.zeros(Tensor.length(all.length, widthOf(like)), like.precision)
    AveragedEmbeddingRows(
      table,
      EmbeddingRows(all, room(state.weights), room(state.optimizerState)),
      new Array(all.length))
  }

  /** Averages `other` into this instance, which must already have all of its ids. */
  private def averageIn(other: AveragedEmbeddingRows): Unit = {
    var at = 0
    for (from <- other.ids.indices) {
      while (ids(at) != other.ids(from)) at += 1
      val share = other.dataRows(from).toDouble / (dataRows(at) + other.dataRows(from)).toDouble
      def mix(target: Values, source: Values): Unit = {
        val width = widthOf(target)
        if (dataRows(at) == 0) source.copyTo(from * width, target, at * width, width)
        else target.blend(at * width, source, from * width, width, share)
      }
      mix(state.weights, other.state.weights)
      mix(state.optimizerState, other.state.optimizerState)
      dataRows(at) += other.dataRows(from)
    }
  }
}

private[firesteel] object AveragedEmbeddingRows {

  /** Each row travels with its id, of 4 bytes, and its entry of `dataRows`, of 8. */
  val OverheadBytesPerRow: Int = 12

  /** The result of one worker, which trained on `rows` rows of data. */
  def of(table: Int, state: EmbeddingRows, rows: Long): AveragedEmbeddingRows = {
    val dataRows = new Array[Long](state.ids.length)
    java.util.Arrays.fill(dataRows, rows)
    AveragedEmbeddingRows(table, state, dataRows)
  }

  /** Merges two ascending arrays of ids. */
  private def union(some: Array[Int], others: Array[Int]): Array[Int] = {
    val all = new Array[Int](some.length + others.length)
    var left = 0
    var right = 0
    var count = 0
    while (left < some.length || right < others.length) {
      // Int.MaxValue marks the end, since a table's row count is an Int and so no id reaches it.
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

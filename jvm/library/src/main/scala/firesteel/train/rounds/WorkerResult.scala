package firesteel.train.rounds

/**
 * What one or more workers return from a round of [[LocalSgd]], apart from the weights outside
 * embedding tables, which a [[WorkerTransport]] sends. The values are means over their rows.
 *
 * @param firstLoss the loss of the round's first optimizer step
 * @param state the layers' state, such as batch norm's running statistics
 * @param tables the updated rows of each trained embedding table
 */
private[firesteel] final case class WorkerResult(
    rows: Long,
    loss: Double,
    firstLoss: Double,
    state: Array[Double],
    tables: IndexedSeq[AveragedEmbeddingRows]) {

  /** The weight of `later` in an average of the two results, which is its fraction of their rows. */
  def shareOf(later: WorkerResult): Double = later.rows.toDouble / (rows + later.rows).toDouble

  def merge(later: WorkerResult, states: LayerStateMerge): WorkerResult = {
    val share = shareOf(later)
    def mean(a: Double, b: Double): Double = (1 - share) * a + share * b
    WorkerResult(
      rows + later.rows,
      mean(loss, later.loss),
      mean(firstLoss, later.firstLoss),
      states(state, later.state, share),
      tables.indices.map(at => tables(at).merge(later.tables(at))))
  }
}

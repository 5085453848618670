package firesteel.train.rounds

/** What some workers made of a round apart from the dense weights, as means over their rows. */
private[firesteel] final case class Outcome(
    rows: Long,
    loss: Double,
    firstLoss: Double,
    state: Array[Double],
    tables: IndexedSeq[RowOutcome]) {

  /** The part of all their rows that `later` had. */
  def shareOf(later: Outcome): Double = later.rows.toDouble / (rows + later.rows).toDouble

  def merge(later: Outcome, states: StateMerge): Outcome = {
    val share = shareOf(later)
    def mean(a: Double, b: Double): Double = (1 - share) * a + share * b
    Outcome(
      rows + later.rows,
      mean(loss, later.loss),
      mean(firstLoss, later.firstLoss),
      states(state, later.state, share),
      tables.indices.map(at => tables(at).merge(later.tables(at))))
  }
}

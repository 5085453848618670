package firesteel.train.rounds

/** One slice of what a worker returns from a round of [[LocalSgd]], or the mean of several workers'. */
private[firesteel] trait WorkerUpdate extends Serializable

private[rounds] object WorkerUpdate {

  /** Averages the same slice of several workers, in the order given. It may overwrite the first. */
  def mean(states: LayerStateMerge): Seq[WorkerUpdate] => WorkerUpdate = all => {
    def as[A]: Seq[A] = all.asInstanceOf[Seq[A]]
    all.head match {
      case _: WorkerResult => as[WorkerResult].reduceLeft(_.merge(_, states))
      case _: VectorSlice => as[VectorSlice].reduceLeft(_.merge(_))
      case _: SliceDelta => SliceDelta.mean(as[SliceDelta])
      case _ => as[AveragedEmbeddingRows].reduceLeft(_.merge(_))
    }
  }
}

/**
 * What one or more workers return from a round, apart from weights. The values are means over their
 * rows.
 *
 * @param firstLoss the loss of the round's first optimizer step
 * @param state the layers' state, such as batch norm's running statistics
 */
private[firesteel] final case class WorkerResult(
    rows: Long,
    loss: Double,
    firstLoss: Double,
    state: Array[Double])
    extends WorkerUpdate {

  def merge(later: WorkerResult, states: LayerStateMerge): WorkerResult = {
    val share = later.rows.toDouble / (rows + later.rows).toDouble
    def mean(a: Double, b: Double): Double = (1 - share) * a + share * b
    WorkerResult(
      rows + later.rows,
      mean(loss, later.loss),
      mean(firstLoss, later.firstLoss),
      states(state, later.state, share))
  }
}

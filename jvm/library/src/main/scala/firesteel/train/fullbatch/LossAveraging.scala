package firesteel.train.fullbatch

/**
 * How a full-batch solver averages the rows' losses into one objective. These weights are
 * multiplied by those of `weightCol`.
 */
private[firesteel] sealed trait LossAveraging extends Serializable {

  /** The weight of the row at `position` in its partition. An ordinary row has weight 1. */
  def weight(position: Long, partitionRows: Long): Double
}

private[firesteel] object LossAveraging {
  case object ByRow extends LossAveraging {
    override def weight(position: Long, partitionRows: Long): Double = 1.0
  }

  /**
   * Spark's objective, which is the mean of the mean losses of blocks of `blockSize` rows. A
   * partition's short last block counts as much as a full one, so its rows weigh more.
   */
  final case class ByBlock(blockSize: Int) extends LossAveraging {
    override def weight(position: Long, partitionRows: Long): Double = {
      val short = partitionRows % blockSize
      if (position < partitionRows - short) 1.0 else blockSize.toDouble / short.toDouble
    }
  }
}

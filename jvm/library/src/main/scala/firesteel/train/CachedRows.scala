package firesteel.train

import org.apache.spark.rdd.RDD
import org.apache.spark.storage.StorageLevel
import org.apache.spark.util.CollectionAccumulator

import firesteel.data.{Blocks, Example, LabelledBlock, Skipped}
import firesteel.nn.Shape
import firesteel.objective.Objective
import firesteel.task.{KryoSafe, NetworkSpec}

/**
 * A fit's training and validation rows, stacked into blocks and cached. A block holds as many rows
 * as the network takes in one call.
 *
 * The input is read only once, so even a non-deterministic validation flag cannot put a row into
 * both sets.
 */
private[firesteel] final class CachedRows(
    rows: CachedRows.Rows,
    spec: NetworkSpec,
    objective: Objective,
    maxBlockBytes: Long,
    storage: StorageLevel,
    standardizer: Option[Standardizer] = None)
    extends AutoCloseable {

  /** The counts are keyed by partition, so that a retried task is counted once. */
  private val countsByPartition = rows.context.collectionAccumulator[(Int, RowCounts)]

  /** Every block, paired with whether it holds validation rows. */
  private val all: RDD[KryoSafe.Of[(Boolean, LabelledBlock)]] = rows
    .mapPartitionsWithIndex(new BlockBuilder(
      spec,
      objective.targetShape,
      maxBlockBytes,
      countsByPartition))
    .map(KryoSafe(_))
    .setName("Firesteel blocks")
    .persist(storage)
  private val heldOut: RDD[KryoSafe.Of[(Boolean, LabelledBlock)]] =
    all.filter(KryoSafe.open(_)._1).setName("Firesteel validation blocks")

  private lazy val unscaled: TrainingData = {
    val blocks = all.map(KryoSafe.open).collect { case (false, block) => block }
    val data = TrainingData(blocks, new Scaling(objective))
    require(data.rows > 0, s"There are no rows to train on. ${counts.whyNoTraining}")
    data
  }

  /** The standardisation of features and labels. It is measured on the training rows alone. */
  lazy val scaling: Scaling = standardizer.fold(new Scaling(objective))(_.scaling(unscaled))

  lazy val training: TrainingData =
    if (scaling.changesRows) TrainingData(unscaled.blocks, scaling) else unscaled

  /** The validation blocks have their own cache, so they survive `release`. */
  lazy val validation: TrainingData = {
    val blocks = heldOut.persist(storage).map(KryoSafe.open(_)._2)
    val data = TrainingData(blocks, scaling)
    require(data.rows > 0, s"There are no rows to validate on. ${counts.whyNoValidation}")
    data
  }

  /** The invalid rows that were left out. Read it only after `training` has been computed. */
  def skipped: Skipped = counts.skipped

  /** Frees the cached training blocks. A solver calls it once it has made its own copy. */
  def release(): Unit = all.unpersist(blocking = false)

  /**
   * Deletes the shuffle files between these rows and `derived`. Spark's clean-up walks up the
   * lineage until it meets a cached RDD, so this one is marked as cached again. Otherwise the
   * user's own shuffle files would be deleted too.
   */
  def dropShufflesOf(derived: RDD[_]): Unit = {
    all.persist(storage)
    derived.cleanShuffleDependencies()
  }

  override def close(): Unit = Seq(all, heldOut).foreach(_.unpersist(blocking = false))

  private def counts: RowCounts = {
    val byPartition = countsByPartition.value.toArray(Array.empty[(Int, RowCounts)]).toMap
    byPartition.keys.toSeq.sorted.map(byPartition).foldLeft(RowCounts())(_.add(_))
  }
}

private[firesteel] object CachedRows {

  /** Each element is a valid row, or the reason why a row is skipped. */
  type Rows = RDD[Either[String, Example]]
}

/** The task that stacks a partition's rows into blocks, and counts the rows that are not trained on. */
private final class BlockBuilder(
    spec: NetworkSpec,
    targetShape: Shape,
    maxBytes: Long,
    countsByPartition: CollectionAccumulator[(Int, RowCounts)])
    extends ((Int, Iterator[Either[String, Example]]) => Iterator[(Boolean, LabelledBlock)])
    with Serializable {

  override def apply(
      partition: Int,
      rows: Iterator[Either[String, Example]]): Iterator[(Boolean, LabelledBlock)] = {
    var skipped = Skipped()
    var heldOut = 0L
    var zeroWeight = 0L
    val examples = rows.flatMap {
      case Right(example) =>
        if (example.heldOut) heldOut += 1 else if (example.weight == 0) zeroWeight += 1
        if (example.weight > 0) Some(example) else None
      case Left(cause) =>
        skipped = skipped.add(Skipped(1, cause))
        None
    }
    val separated = groups(examples).grouped(BlockBuilder.BlocksAtOnce).flatMap { window =>
      val neighbours = window.flatten
      groups(neighbours.iterator.filterNot(_.heldOut)) ++ groups(
        neighbours.iterator.filter(_.heldOut))
    }
    separated.map(group => group.head.heldOut -> stacked(group)) ++ {
      countsByPartition.add(partition -> RowCounts(skipped, heldOut, zeroWeight))
      Iterator.empty
    }
  }

  private def groups(rows: Iterator[Example]): Iterator[IndexedSeq[Example]] =
    Blocks.group(rows, spec.plan, training = true, maxBytes)(_.heapBytes, _.inputs)

  private def stacked(rows: IndexedSeq[Example]): LabelledBlock = {
    val inputs = Blocks.stackInputs(rows.map(_.inputs), spec.plan.inputs, spec.precision)
    val targets =
      if (rows.head.target.isEmpty) None
      else Some(Blocks.stack(rows.flatMap(_.target), targetShape, spec.precision))
    new LabelledBlock(inputs, targets, rows.map(_.weight).toArray)
  }
}

private object BlockBuilder {

  /**
   * This many blocks of rows are split into training and validation rows together, so that the
   * validation blocks are not tiny.
   */
  private val BlocksAtOnce: Int = 4
}

package firesteel.train

import org.apache.spark.rdd.RDD
import org.apache.spark.storage.StorageLevel
import org.apache.spark.util.CollectionAccumulator

import firesteel.data.{Blocks, Example, LabelledBlock, Skipped}
import firesteel.nn.Shape
import firesteel.objective.Objective
import firesteel.task.{KryoSafe, NetworkSpec}

/** A fit's rows, read once and cached, so that no row can be on both sides of the validation. */
private[firesteel] final class CachedRows(
    rows: CachedRows.Rows,
    spec: NetworkSpec,
    objective: Objective,
    maxBlockBytes: Long,
    standardizer: Option[Standardizer] = None)
    extends AutoCloseable {

  // By partition, so that a task that runs twice counts once.
  private val tallies = rows.context.collectionAccumulator[(Int, RowCounts)]

  /** Each block, after whether it is held out. */
  private val all: RDD[KryoSafe.Of[(Boolean, LabelledBlock)]] = rows
    .mapPartitionsWithIndex(new Stacker(spec, objective.targetShape, maxBlockBytes, tallies))
    .map(KryoSafe(_))
    .setName("Firesteel blocks")
    .persist(StorageLevel.MEMORY_AND_DISK)
  private val heldOut: RDD[KryoSafe.Of[(Boolean, LabelledBlock)]] =
    all.filter(KryoSafe.open(_)._1).setName("Firesteel validation blocks")

  private lazy val unscaled: TrainingData = {
    val blocks = all.map(KryoSafe.open).collect { case (false, block) => block }
    val data = TrainingData(blocks, new Scaling(objective))
    require(data.rows > 0, s"There are no rows to train on. ${counts.whyNoTraining}")
    data
  }

  /** It follows from the training rows alone. */
  lazy val scaling: Scaling = standardizer.fold(new Scaling(objective))(_.scaling(unscaled))

  lazy val training: TrainingData =
    if (scaling.changesRows) TrainingData(unscaled.blocks, scaling) else unscaled

  /** Cached apart, to outlive `release`. */
  lazy val validation: TrainingData = {
    val blocks = heldOut.persist(StorageLevel.MEMORY_AND_DISK).map(KryoSafe.open(_)._2)
    val data = TrainingData(blocks, scaling)
    require(data.rows > 0, s"There are no rows to validate on. ${counts.whyNoValidation}")
    data
  }

  /** Known once `training` is. */
  def skipped: Skipped = counts.skipped

  /** Frees the training blocks, for a solver that has copied them. */
  def release(): Unit = all.unpersist(blocking = false)

  /** Spark's clean-up stops at a cached RDD. Past this one, it would take the user's shuffles too. */
  def dropShufflesOf(derived: RDD[_]): Unit = {
    all.persist(StorageLevel.MEMORY_AND_DISK)
    derived.cleanShuffleDependencies()
  }

  override def close(): Unit = Seq(all, heldOut).foreach(_.unpersist(blocking = false))

  private def counts: RowCounts = {
    val byPartition = tallies.value.toArray(Array.empty[(Int, RowCounts)]).toMap
    byPartition.keys.toSeq.sorted.map(byPartition).foldLeft(RowCounts())(_.add(_))
  }
}

private[firesteel] object CachedRows {

  /** Checked rows, or the causes of those that are skipped. */
  type Rows = RDD[Either[String, Example]]
}

/** The task that makes a partition's blocks, and counts the rows that it does not train on. */
private final class Stacker(
    spec: NetworkSpec,
    targetShape: Shape,
    maxBytes: Long,
    tallies: CollectionAccumulator[(Int, RowCounts)])
    extends ((Int, Iterator[Either[String, Example]]) => Iterator[(Boolean, LabelledBlock)])
    with Serializable {

  override def apply(
      partition: Int,
      rows: Iterator[Either[String, Example]]): Iterator[(Boolean, LabelledBlock)] = {
    var skipped = Skipped()
    var heldOut = 0L
    var weightless = 0L
    val examples = rows.flatMap {
      case Right(example) =>
        if (example.heldOut) heldOut += 1 else if (example.weight == 0) weightless += 1
        if (example.weight > 0) Some(example) else None
      case Left(cause) =>
        skipped = skipped.add(Skipped(1, cause))
        None
    }
    val parted = groups(examples).grouped(Stacker.BlocksAtOnce).flatMap { some =>
      val neighbours = some.flatten
      groups(neighbours.iterator.filterNot(_.heldOut)) ++ groups(
        neighbours.iterator.filter(_.heldOut))
    }
    parted.map(group => group.head.heldOut -> stacked(group)) ++ {
      tallies.add(partition -> RowCounts(skipped, heldOut, weightless))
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

private object Stacker {

  /** The blocks that are parted together, so that those of validation rows are not tiny. */
  private val BlocksAtOnce: Int = 4
}

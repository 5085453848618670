package firesteel.train

import org.apache.spark.rdd.RDD
import org.slf4j.LoggerFactory

import firesteel.data.LabelledBlock
import firesteel.nn.{IdTensor, SequenceTensor}
import firesteel.nn.plan.Table
import firesteel.nn.tensors.{HeapBlock, RowBlock, Values}
import firesteel.objective.Objective
import firesteel.task.{KryoSafe, NetworkSpec}

/**
 * A summary of what a partition held when it was first read, by which a changed input is noticed
 * after Spark recomputes it. `order` is a hash of the first row of each block.
 */
private[firesteel] final case class PartitionDigest(rows: Long = 0, order: Int = 0) {
  def add(block: LabelledBlock): PartitionDigest = {
    val firstRow = block.inputs.map(TrainingData.fingerprint(_, 0)).product
    PartitionDigest(rows + block.rows, 31 * order + firstRow.hashCode)
  }

  /**
   * Passes a partition's blocks through. It throws if their row count has changed since they were
   * first read, and warns if their contents have.
   */
  def unchanged(partition: Int, blocks: Iterator[LabelledBlock]): Iterator[LabelledBlock] = {
    var seen = PartitionDigest()
    def check(holds: Boolean): Unit = require(
      holds,
      s"Partition $partition had $rows rows, and now has " +
        s"${seen.rows + blocks.map(_.rows.toLong).sum}: the input changed when lost blocks were " +
        "rebuilt. Checkpoint it, or write it to files, before fit.")
    val counted = blocks.map { block =>
      seen = seen.add(block)
      check(seen.rows <= rows)
      block
    }
    counted ++ {
      check(seen.rows == rows)
      if (seen != this) {
        LoggerFactory.getLogger("firesteel.train").warn(
          s"Partition $partition was rebuilt with other rows, or in another order, so this fit " +
            "cannot be repeated exactly. Checkpoint the input, or write it to files, before fit.")
      }
      Iterator.empty
    }
  }
}

/**
 * Sums over some rows.
 *
 * @param weight the sum of the row weights
 * @param lossWeight the sum of the row weights, each multiplied by its class weight
 * @param values the number of values that each input stores
 */
private[train] final case class Totals(
    weight: Double = 0,
    lossWeight: Double = 0,
    bytes: Long = 0,
    values: Seq[Long] = Nil,
    largestFeature: Double = 0,
    isAutoencoded: Boolean = false) {
  def add(other: Totals): Totals = Totals(
    weight + other.weight,
    lossWeight + other.lossWeight,
    bytes + other.bytes,
    values.zipAll(other.values, 0L, 0L).map { case (left, right) => left + right },
    largestFeature.max(other.largestFeature),
    isAutoencoded || other.isAutoencoded)
}

/** The mean row weights. Dividing a sum of losses or metrics by these gives a weighted mean. */
private[firesteel] final case class MeanWeights(inLoss: Double, inMetric: Double)

/**
 * The rows that a fit trains or validates on, stacked into blocks in the partitions of the user's
 * input, with counts that were taken in one Spark job.
 *
 * @param unscaled the same rows before standardisation
 */
private[firesteel] final class TrainingData private (
    val blocks: RDD[LabelledBlock],
    val partitions: Array[PartitionDigest],
    totals: Totals,
    unscaled: RDD[LabelledBlock]) {
  val rows: Long = partitions.map(_.rows).sum

  def bytes: Long = totals.bytes

  /** The largest absolute value of any feature. */
  def largestFeature: Double = totals.largestFeature

  /** Whether the first input is also the label, as in an autoencoder. */
  def isAutoencoded: Boolean = totals.isAutoencoded

  def meanWeights: MeanWeights =
    MeanWeights(totals.lossWeight / rows.toDouble, totals.weight / rows.toDouble)

  /** The total number of lookups in this embedding table, over all rows. */
  def idsFor(table: Table, spec: NetworkSpec): Long =
    totals.values(spec.graph.inputPosition(table.input))

  /** The mean length of this input's sequences. */
  def meanSteps(input: String, spec: NetworkSpec): Double = {
    val position = spec.graph.inputPosition(input)
    totals.values(position).toDouble / spec.graph.inputs(position).shape.size / rows.toDouble
  }

  /** The distinct ids that these rows look up in each trained embedding table. It runs a Spark job. */
  def lookedUpIds(spec: NetworkSpec): EmbeddingLookups.Ids =
    if (spec.plan.trainedTables.isEmpty) Vector.empty
    else {
      val byPartition =
        blocks.mapPartitions(all => Iterator(KryoSafe(EmbeddingLookups.by(all, spec.plan))))
      KryoSafe.open(byPartition.treeReduce { (some, others) =>
        KryoSafe(EmbeddingLookups.union(Seq(KryoSafe.open(some), KryoSafe.open(others))))
      })
    }

  /**
   * A fingerprint of the data that does not depend on row order, which a checkpoint is checked
   * against. It consists of sums of positive terms, so rounding differences in an earlier pipeline
   * stage hardly change it.
   */
  def signature: Seq[Double] = {
    val fingerprints = unscaled.map { block =>
      val byRow = (0 until block.rows).map { row =>
        block.weights(row) * block.parts.map(TrainingData.fingerprint(_, row)).product
      }
      byRow.sum
    }
    Seq(rows.toDouble, totals.weight, fingerprints.sum())
  }
}

private[firesteel] object TrainingData {
  private final case class Count(digest: PartitionDigest, totals: Totals)

  def apply(unscaled: RDD[LabelledBlock], scaling: Scaling): TrainingData = {
    val blocks = scaling(unscaled)
    val objective = scaling.objective
    val counted = blocks.mapPartitions { partition =>
      var digest = PartitionDigest()
      var totals = Totals()
      for (block <- partition) {
        digest = digest.add(block)
        totals = totals.add(totalsOf(block, objective))
      }
      Iterator(Count(digest, totals))
    }
    val byPartition = KryoSafe.collect(counted)
    val totals = byPartition.map(_.totals).foldLeft(Totals())(_.add(_))
    require(
      !totals.weight.isInfinite && !totals.lossWeight.isInfinite,
      "The rows' weights add up to Infinity. Scale them down.")
    new TrainingData(blocks, byPartition.map(_.digest).toArray, totals, unscaled)
  }

  private def totalsOf(block: LabelledBlock, objective: Objective): Totals = {
    var weight = 0.0
    var lossWeight = 0.0
    for (row <- 0 until block.rows) {
      weight += block.weights(row)
      lossWeight += block.weights(row) * objective.classWeight(block, row)
    }
    val values = block.inputs.map(_.start(block.rows).toLong)
    val numbers = block.inputs.filterNot(_.isInstanceOf[IdTensor]).map(RowBlock.ofNumbers(_).values)
    val largest = numbers.foldLeft(0.0)(_ max largestOf(_))
    Totals(weight, lossWeight, block.bytes, values, largest, block.separateTargets.isEmpty)
  }

  private def largestOf(values: Values): Double = {
    var largest = 0.0
    var at = 0
    while (at < values.length) {
      val size = math.abs(values(at))
      if (size > largest) largest = size
      at += 1
    }
    largest
  }

  /** A positive fingerprint of one row, in which each column, sign and id counts differently. */
  private[train] def fingerprint(block: HeapBlock, row: Int): Double = {
    val start = block.start(row)
    val end = block.start(row + 1)
    var sum = 1.0
    var at = start
    while (at < end) {
      sum += (block match {
        case ids: IdTensor => scattered(at - start) * scattered(ids.ids(at))
        case steps: SequenceTensor => valueFingerprint(at - start, steps.values(at))
        case _ => cellFingerprint(block.asInstanceOf[RowBlock], at, at - start)
      })
      at += 1
    }
    sum
  }

  private def cellFingerprint(block: RowBlock, at: Int, offset: Int): Double = {
    val column = if (block.sparse.isEmpty) offset else block.sparse.get.columns(at)
    valueFingerprint(column, block.values(at))
  }

  private def valueFingerprint(column: Int, value: Double): Double =
    scattered(column) * (if (value < 0) -2 * value else value)

  /**
   * A pseudo-random factor from 1 to 2, which differs widely between neighbouring numbers. It is
   * the top 24 bits of a Fibonacci hash, as a fraction.
   */
  private def scattered(number: Int): Double = 1 + (number * 0x9e3779b9 >>> 8) / 16777216.0
}

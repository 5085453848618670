package firesteel.ml.scoring

import org.apache.spark.sql.catalyst.InternalRow

import firesteel.bridge.MemoryLimit
import firesteel.data.Blocks
import firesteel.nn.{Network, Tensor}
import firesteel.task.{HelperThreads, ScoringCores}

/**
 * Scores a task's rows on the cores that the task has at each moment.
 *
 * Rows of numbers go through one network, which divides each layer among the threads. Texts and
 * images are divided among replicas of the network instead, each of which reads and scores its own
 * rows on its own thread. That keeps all cores busy while they tokenise and decode, and saves them
 * from waiting for each other after every layer. A replica starts when it first gets rows.
 *
 * @param positions where the network's input columns are in the rows
 * @param start starts a network that can use the given number of threads
 */
private[scoring] final class NetworkReplicas(
    job: ScoringJob,
    positions: Array[Int],
    cores: ScoringCores,
    start: Int => Network) {
  import NetworkReplicas._

  private lazy val blockRows: Int = Blocks.rowLimit(job.spec.plan, training = false)
  private val maxReplicas: Int =
    if (job.hasCostlyInputs && job.spec.runsNatively) cores.maxThreads else 1
  private val replicas: Array[Option[Replica]] = Array.fill(maxReplicas)(None)

  /** How many replicas share the task's threads in the present call. */
  private var atWork: Int = 1

  /** Roughly the native memory of one more replica. */
  private lazy val replicaBytes: Long = {
    val plan = job.spec.plan
    // Weights of its own are there twice: as they are, and packed for the kernels.
    val weights = if (job.sharesWeights) 0L else 2L * plan.weightCount
    (Blocks.scoringElements(plan) + weights) * job.spec.precision.bytes
  }

  private final class Replica(index: Int) {
    // Replica number `index` works only beside `index` others, so it never has all the threads.
    val network: Network = start(cores.maxThreads / (index + 1))
    val scorer: BlockScorer = new BlockScorer(job, positions, forward)

    private def forward(blocks: IndexedSeq[Tensor]) = {
      network.useThreads((cores.threads() / atWork).max(1))
      ScoringJob.outputs(network, blocks)
    }
  }

  /** How many blocks of rows the next call should bring, to keep every thread busy. */
  def blocksAtOnce(): Int = {
    val threads = if (maxReplicas == 1) 1 else cores.threads()
    if (threads == 1) 1 else threads * ceilingDivide(RowsAtOnceForEach, blockRows)
  }

  /**
   * Like `BlockScorer.score`. If the job `hasCostlyInputs`, it takes any number of rows, and `row`
   * must allow calls from several threads.
   */
  def score(rows: Int, row: Int => InternalRow): Array[Array[Byte]] =
    if (!job.hasCostlyInputs) replica(0).scorer.score(rows, row)
    else {
      atWork = replicasFor(rows)
      // The parts are equal, no larger than a block, and as many for each replica.
      val parts = (ceilingDivide(rows, blockRows * atWork) * atWork).min(rows)
      val results = new Array[Array[Byte]](rows)
      HelperThreads.forEach(parts, atWork) { (thread, part) =>
        val first = part * rows / parts
        val count = (part + 1) * rows / parts - first
        replica(thread).scorer.score(
          count,
          offset => row(first + offset)).copyToArray(results, first)
      }
      results
    }

  def close(): Unit = replicas.flatten.foreach(_.network.close())

  /** One for each thread, unless the rows are too few or native memory is getting short. */
  private def replicasFor(rows: Int): Int = {
    val fewestRows = (blockRows / PartsOfBlock).max(1)
    val wanted = if (maxReplicas == 1) 1 else cores.threads().min(rows / fewestRows).max(1)
    val started = replicas.count(_.nonEmpty)
    if (wanted <= started.max(1)) wanted
    else (started + MemoryLimit.spareBytes / replicaBytes).min(wanted.toLong).max(1L).toInt
  }

  private def replica(index: Int): Replica = replicas(index).getOrElse {
    val started = new Replica(index)
    replicas(index) = Some(started)
    started
  }
}

private object NetworkReplicas {

  /**
   * All replicas wait for the slowest after each call. So many rows even out large and small
   * images.
   */
  private val RowsAtOnceForEach: Int = 32

  /** A replica is worth starting for an eighth of a block. */
  private val PartsOfBlock: Int = 8

  private def ceilingDivide(count: Int, size: Int): Int = (count + size - 1) / size
}

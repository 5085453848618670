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
  private val maxReplicas: Int = if (allowsReplicas(job)) cores.maxThreads else 1
  private val replicas: Array[Option[Replica]] = Array.fill(maxReplicas)(None)

  /** How many replicas share the task's threads in the present call. */
  private var atWork: Int = 1

  private lazy val memory: ReplicaMemory = {
    val plan = job.spec.plan
    val activations = Blocks.scoringElements(plan) * job.spec.precision.bytes
    // The weights are there twice: as they are, and packed for the kernels.
    val weights = 2L * plan.weightCount * job.spec.precision.bytes
    if (job.sharesWeights) ReplicaMemory(bytesEach = activations, sharedBytes = weights)
    else ReplicaMemory(bytesEach = activations + weights, sharedBytes = 0)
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
    else memory.affordable(started, MemoryLimit.spareBytes, cores.runningTasks()).min(wanted)
  }

  private def replica(index: Int): Replica = replicas(index).getOrElse {
    val started = new Replica(index)
    replicas(index) = Some(started)
    started
  }
}

/**
 * Roughly the native memory that the replicas of a network need.
 *
 * @param sharedBytes what all of them read, which is allocated when the first one starts
 */
private[scoring] final case class ReplicaMemory(bytesEach: Long, sharedBytes: Long) {

  /**
   * How many replicas a task may have, which is at least one and at least those that it has
   * `started`. It takes only its share of `spareBytes`, because the executor's other tasks may be
   * deciding at the same moment.
   */
  def affordable(started: Int, spareBytes: Long, runningTasks: Int): Int = {
    val left = if (started == 0) spareBytes - sharedBytes else spareBytes
    val more = left.max(0L) / runningTasks / bytesEach
    (started + more).max(1L).min(Int.MaxValue.toLong).toInt
  }
}

private object NetworkReplicas {

  /**
   * Whether rows may be divided among replicas. A user's own layer may not be thread-safe. A layer
   * that takes sparse rows picks its kernel by how full each block is, so dividing the rows in
   * another way could change the last bits of a result.
   */
  private def allowsReplicas(job: ScoringJob): Boolean =
    job.hasCostlyInputs && job.spec.runsNatively && !job.spec.hasUserLayers &&
      job.spec.plan.inference.sparseEntries.isEmpty

  /**
   * All replicas wait for the slowest after each call. So many rows even out large and small
   * images.
   */
  private val RowsAtOnceForEach: Int = 32

  /** A replica is worth starting for an eighth of a block. */
  private val PartsOfBlock: Int = 8

  private def ceilingDivide(count: Int, size: Int): Int = (count + size - 1) / size
}

package firesteel.train.rounds

import scala.collection.mutable

import firesteel.nn.plan.{Fusion, Node, Table, Wire}
import firesteel.nn.tensors.Steps
import firesteel.task.NetworkSpec
import firesteel.train.{OrderedMerge, RoundSizes}

/**
 * The default sizes of rounds, from a model of costs. It uses no timings and no count of threads,
 * so a fit can be repeated, and it needs no native library on the driver.
 *
 * @param idsPerRow the mean number of a table's rows that one row of the data reads
 */
private[firesteel] final class RoundCosts(
    solver: MiniBatch,
    spec: NetworkSpec,
    rows: Long,
    idsPerRow: Table => Double,
    meanSteps: String => Double = _ => 1.0) {
  import RoundCosts._

  private val plan = spec.plan
  private val batchRows = rows.min(solver.batchSize.toLong).toDouble
  private val bytesPerWeight = (1.0 + solver.rule.slots) * spec.precision.bytes

  private val stepSeconds: Double = {
    // An activation rides on the layer before it, and each input takes a step to arrive.
    val layers = plan.nodes.filterNot(_.runs(Fusion.Activation))
    val flops = trainingFlops(layers) * batchRows * (spec.precision.bytes / 4)
    SecondsPerLayer * (layers.length + plan.inputs.length) + flops / FlopsPerSecond
  }

  /** With tables, a job that finds their rows comes before each round. */
  private def overheadSeconds(workers: Int): Double = {
    val jobs = if (plan.trainedTables.isEmpty) 1 else 2
    val inSlices = Division.suitsSlices(spec, solver.asked.copy(workers = workers))
    val eachWeight = if (inSlices) SecondsPerSlicedWeight else SecondsPerByte * bytesPerWeight
    SecondsPerJob * jobs + eachWeight * plan.trained.length
  }

  /** Fills in the sizes that are 0. `slots` is the number of tasks that can run at once. */
  def choose(slots: Int): RoundSizes = {
    val asked = solver.asked
    val workers = if (asked.workers > 0) rows.min(asked.workers.toLong).toInt else worthwhile(slots)
    val steps = BatchAssignment.steps(rows, workers, solver.batchSize)
    if (asked.stepsPerRound > 0) RoundSizes(workers, asked.stepsPerRound.min(steps))
    else {
      val rounds = math.round(roundsPerEpoch(workers, steps)).max(roundsForTables(workers, steps))
      RoundSizes(workers, BatchAssignment.ceiling(steps.toLong, rounds).toInt)
    }
  }

  private def worthwhile(slots: Int): Int = {
    val batches = BatchAssignment.ceiling(rows, solver.batchSize.toLong).toDouble
    val limits = Seq(
      slots.toDouble,
      batches / LeastStepsPerEpoch,
      math.sqrt(batches) / 2.5,
      batches * stepSeconds / (LeastRoundsPerEpoch * overheadSeconds(workers = 2)))
    limits.map(_.toInt).min.max(1)
  }

  private def roundsPerEpoch(workers: Int, steps: Int): Double =
    if (workers == 1)
      steps * stepSeconds / LoneRoundSeconds.max(LoneWorkToOverhead * overheadSeconds(workers))
    else
      (steps * stepSeconds / (WorkToOverhead * overheadSeconds(workers))).max(
        (2 * workers).max(LeastRoundsPerEpoch).min(2 * LeastRoundsPerEpoch).toDouble)

  /** The fewest whose table rows the driver can take in at once. It is 1 for small tables. */
  private def roundsForTables(workers: Int, steps: Int): Long = {
    def bytes(roundSteps: Double): Double = {
      val ofTables = plan.trainedTables.map { table =>
        val read = (roundSteps * batchRows * idsPerRow(table)).min(table.count.toDouble)
        read * (table.width * bytesPerWeight + RowOutcome.BytesBesideARow)
      }
      workers * ofTables.sum
    }
    var rounds = 1L
    while (rounds < steps && bytes(steps.toDouble / rounds.toDouble) > OrderedMerge.MergedBytes) {
      rounds *= 2
    }
    rounds
  }

  private def stepsOf(node: Node): Double = node.stepping.output match {
    case Steps.One => 1.0
    case Steps.Fixed(count) => count.toDouble
    case Steps.Of(input) => meanSteps(input)
  }

  /** About the arithmetic of one row's forward and backward pass. Moving an element counts too. */
  private def trainingFlops(layers: Seq[Node]): Double = {
    val hasGradient = mutable.Set.empty[Wire]
    for (node <- plan.nodes if node.trains || node.sources.exists(hasGradient)) {
      hasGradient += node.wire
    }
    val ofLayers = layers.map { node =>
      val matrix = node.weights.filter(_.shape.rank > 1).map(_.shape.size).sum
      val moved =
        node.table.fold(node.shape.size * stepsOf(node))(own => idsPerRow(own) * own.width)
      val passes = Seq(true, node.trains, node.sources.exists(hasGradient)).count(identity)
      passes * (2.0 * matrix * node.shape.pixels * stepsOf(node) + FlopsPerElement * moved)
    }
    ofLayers.sum + FlopsPerElement * plan.inputs.map(_.shape.size.toDouble).sum
  }
}

private[firesteel] object RoundCosts {
  private val FlopsPerSecond: Double = 50e9
  private val FlopsPerElement: Double = 32
  private val SecondsPerLayer: Double = 20e-6
  private val SecondsPerJob: Double = 0.025

  /** For sending a byte out to the workers, and its counterpart back. */
  private val SecondsPerByte: Double = 10e-9

  /** The same for a weight whose change comes back in 16 bits. */
  private val SecondsPerSlicedWeight: Double = 40e-9

  /** Fewer merges than this let two workers drift apart. Four or more need twice as many. */
  private val LeastRoundsPerEpoch: Int = 4

  /** Fewer steps than this on each worker leave an epoch too few updates. */
  private val LeastStepsPerEpoch: Int = 50

  /** A round's work, as a multiple of its overhead. */
  private val WorkToOverhead: Double = 40

  /** What a lone worker, which has nothing to merge, may lose to a failure. */
  private val LoneRoundSeconds: Double = 30

  /** Its idle cores shorten the work, but not the overhead. */
  private val LoneWorkToOverhead: Double = 150
}

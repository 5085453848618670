package firesteel.train.rounds

import scala.collection.mutable

import firesteel.nn.plan.{Fusion, Node, Table, Wire}
import firesteel.nn.tensors.Steps
import firesteel.task.NetworkSpec
import firesteel.train.RoundSizes

/**
 * Chooses the default `numWorkers` and `stepsPerRound` from a model of what an optimizer step and a
 * round cost. A round of [[LocalSgd]] is one Spark job, after which the workers' weights are
 * averaged.
 *
 * The model uses only sizes, never timings or thread counts. A fit is therefore repeatable, and the
 * driver needs no native library.
 *
 * @param idsPerRow the mean number of lookups that one row of data makes in an embedding table
 * @param meanSteps the mean length of an input's sequences, such as a text's tokens
 */
private[firesteel] final class RoundCostModel(
    solver: MiniBatchSolver,
    spec: NetworkSpec,
    rows: Long,
    idsPerRow: Table => Double,
    meanSteps: String => Double = _ => 1.0) {
  import RoundCostModel._

  private val plan = spec.plan
  private val batchRows = rows.min(solver.batchSize.toLong).toDouble

  /** A weight together with its optimizer state. */
  private val bytesPerWeight = (1.0 + solver.rule.slots) * spec.precision.bytes

  /** The time that one worker takes for one optimizer step. */
  private val stepSeconds: Double = {
    // An activation is fused into the layer before it. Copying in an input costs as much as a
    // layer.
    val layers = plan.nodes.filterNot(_.runs(Fusion.Activation))
    // Arithmetic in double counts twice as much as in float.
    val flops = trainingFlops(layers) * batchRows * (spec.precision.bytes / 4)
    SecondsPerLayer * (layers.length + plan.inputs.length) + flops / FlopsPerSecond
  }

  /** The fixed cost of a round. With trained embedding tables, a second job finds the rows to send. */
  private def overheadSeconds(workers: Int): Double = {
    val jobs = if (plan.trainedTables.isEmpty) 1 else 2
    val inSlices = RoundPlan.suitsSlices(spec, solver.requested.copy(workers = workers))
    val eachWeight = if (inSlices) SecondsPerSlicedWeight else SecondsPerByte * bytesPerWeight
    SecondsPerJob * jobs + eachWeight * plan.trained.length
  }

  /**
   * Fills in the sizes that the user left at 0. `slots` is the number of tasks that can run at
   * once.
   */
  def choose(slots: Int): RoundSizes = {
    val requested = solver.requested
    val workers =
      if (requested.workers > 0) rows.min(requested.workers.toLong).toInt else defaultWorkers(slots)
    val steps = BatchAssignment.steps(rows, workers, solver.batchSize)
    if (requested.stepsPerRound > 0) RoundSizes(workers, requested.stepsPerRound.min(steps))
    else {
      val rounds = math.round(roundsPerEpoch(workers, steps)).max(roundsForTables(workers, steps))
      RoundSizes(workers, BatchAssignment.ceiling(steps.toLong, rounds).toInt)
    }
  }

  /**
   * The default number of workers. No more are added once an epoch would have too few updates, or
   * once synchronising would cost as much as computing.
   */
  private def defaultWorkers(slots: Int): Int = {
    val batches = BatchAssignment.ceiling(rows, solver.batchSize.toLong).toDouble
    val limits = Seq(
      slots.toDouble,
      batches / MinStepsPerEpoch,
      // This keeps an epoch's optimizer steps above 6 (2.5²) times the number of workers.
      math.sqrt(batches) / 2.5,
      batches * stepSeconds / (MinRoundsPerEpoch * overheadSeconds(workers = 2)))
    limits.map(_.toInt).min.max(1)
  }

  /**
   * How many rounds an epoch of `steps` optimizer steps is cut into. Several workers get as many as
   * `WorkToOverhead` allows, but at least 4 for two workers, 6 for three and 8 for more.
   */
  private def roundsPerEpoch(workers: Int, steps: Int): Double =
    if (workers == 1)
      steps * stepSeconds / SingleWorkerRoundSeconds.max(
        SingleWorkerWorkToOverhead * overheadSeconds(workers))
    else
      (steps * stepSeconds / (WorkToOverhead * overheadSeconds(workers))).max(
        (2 * workers).max(MinRoundsPerEpoch).min(2 * MinRoundsPerEpoch).toDouble)

  /**
   * The fewest rounds in an epoch for which a worker has room for a round's embedding rows. It is 1
   * for small tables.
   */
  private def roundsForTables(workers: Int, steps: Int): Long = {
    def bytes(roundSteps: Double): Double = {
      val tableBytes = plan.trainedTables.map { table =>
        val read = (roundSteps * batchRows * idsPerRow(table)).min(table.count.toDouble)
        read * (table.width * bytesPerWeight + AveragedEmbeddingRows.OverheadBytesPerRow)
      }
      tableBytes.sum
    }
    var rounds = 1L
    val most = RoundPlan.maxRowBytes(spec, solver.rule.slots, workers)
    while (rounds < steps && bytes(steps.toDouble / rounds.toDouble) > most) rounds *= 2
    rounds
  }

  /** The mean length of the sequence that a layer gives for a row, or 1 if it gives none. */
  private def lengthOf(node: Node): Double = node.stepMapping.output match {
    case Steps.One => 1.0
    case Steps.Fixed(count) => count.toDouble
    case Steps.Of(input) => meanSteps(input)
  }

  /**
   * Estimates the floating-point operations of one row's forward and backward pass. Moving an
   * element through memory is counted as some operations too.
   */
  private def trainingFlops(layers: Seq[Node]): Double = {
    // The outputs of the trained layers, and of all layers after those, need a gradient.
    val hasGradient = mutable.Set.empty[Wire]
    for (node <- plan.nodes if node.trains || node.sources.exists(hasGradient)) {
      hasGradient += node.wire
    }
    val layerFlops = layers.map { node =>
      val matrix = node.weights.filter(_.shape.rank > 1).map(_.shape.size).sum
      val moved =
        node.table.fold(node.shape.size * lengthOf(node))(table => idsPerRow(table) * table.width)
      // The forward pass, the weights' gradient and the input's gradient cost about the same.
      val passes = Seq(true, node.trains, node.sources.exists(hasGradient)).count(identity)
      // Each weight takes a multiplication and an addition at every pixel or sequence position.
      passes * (2.0 * matrix * node.shape.pixels * lengthOf(node) + FlopsPerElement * moved)
    }
    layerFlops.sum + FlopsPerElement * plan.inputs.map(_.shape.size.toDouble).sum
  }
}

/** The costs here are fixed, rough figures, and are not measured on the cluster. */
private[firesteel] object RoundCostModel {
  private val FlopsPerSecond: Double = 50e9

  /** The operations that moving one element through memory counts as. */
  private val FlopsPerElement: Double = 32
  private val SecondsPerLayer: Double = 20e-6
  private val SecondsPerJob: Double = 0.025

  /** The cost of sending one byte of full weights to the workers, and getting one back. */
  private val SecondsPerByte: Double = 10e-9

  /** The cost of sending one weight to the workers, and getting its bfloat16 delta back. */
  private val SecondsPerSlicedWeight: Double = 40e-9

  /**
   * With fewer rounds in an epoch, two workers drift apart. Four or more workers need twice as
   * many.
   */
  private val MinRoundsPerEpoch: Int = 4

  /** With fewer optimizer steps on each worker, an epoch makes too few updates. */
  private val MinStepsPerEpoch: Int = 50

  /** The target for a round's computing time, as a multiple of its overhead. */
  private val WorkToOverhead: Double = 40

  /** A single worker has nothing to average, so its rounds only serve to report progress. */
  private val SingleWorkerRoundSeconds: Double = 30

  /** Lower for a single worker, because its weights travel after only some of its rounds. */
  private val SingleWorkerWorkToOverhead: Double = 10
}

package firesteel.pretrained.stages

import org.apache.spark.ml.param.ParamMap
import org.apache.spark.sql.DataFrame

import firesteel.ml.FineTuner
import firesteel.nn.Sequential
import firesteel.nn.io.NetworkWeights
import firesteel.nn.plan.{Fusion, Names}
import firesteel.nn.tensors.Heap
import firesteel.pretrained.{LinearProbe, ModelSpec, ProbeTask}
import firesteel.pretrained.families.Family
import firesteel.task.NetworkSpec
import firesteel.train._
import firesteel.train.fullbatch.{LossAveraging, FullBatch}

/**
 * The training data of a fine-tuning run.
 *
 * @param read reads and checks the rows of `table`, or of a sample of it
 */
private[firesteel] final class FineTuningRows(
    val table: DataFrame,
    val count: Long,
    val read: DataFrame => CachedRows.Rows)

/**
 * One call of `fit` of a [[FineTuner]] that gives its model a new head. It chooses the defaults
 * that depend on the data, fits the head as a [[LinearProbe]], and then trains every layer that is
 * not frozen. If only the head is trained, the probe is the whole fit. The heap holds the weights
 * once: the probe reads them, and its head is written into them.
 *
 * @param modelSpec the model with its new head
 */
private[firesteel] final class FineTuningRun(
    stage: FineTuner[_, _],
    base: BaseModel[_],
    modelSpec: ModelSpec,
    task: ProbeTask,
    rows: FineTuningRows) {
  import FineTuningRun._
  import task.objective

  private val session = rows.table.sparkSession

  /** The whole model, in the form that scores rather than the one that trains. */
  private val scoring: NetworkSpec =
    stage.specOf(modelSpec.classifier(training = false), modelSpec.shapes)

  private val isBackboneFrozen: Boolean = {
    val graph = scoring.copy(frozen = stage.frozenNames).graph
    graph.parameters.map(_.name).filter(Names.within(_, Family.Backbone)).forall(graph.isFrozen)
  }
  private val augmentation = stage.augmentation(isBackboneFrozen)

  /** Augmented images differ in each epoch, so their embeddings cannot be cached for a probe. */
  private val trainsOnlyHead: Boolean = isBackboneFrozen && augmentation.isEmpty

  /** A copy of the stage, with a chosen value for each param that the user has left unset. */
  lazy val resolvedStage: FineTuner[_, _] = stage.resolved {
    if (trainsOnlyHead) ParamMap(stage.solver -> "l-bfgs", stage.maxIter -> ProbeIterations)
    else {
      val maxEpochs = if (augmentation.isEmpty) FineTuner.MaxEpochs else MaxAugmentedEpochs
      val defaults = ParamMap(stage.maxIter -> FineTuner.defaultEpochs(rows.count, maxEpochs))
      if (stage.getSolver != "adam") defaults
      else defaults.put(
        stage.stepSize -> modelSpec.family.stepSize * stepSizeBoost,
        stage.stepSizeFactors -> Map(Family.Head -> HeadStepSizeFactor))
    }
  }

  /**
   * A small set of texts gives few steps. A larger step size makes up for that better than more
   * epochs do.
   */
  private def stepSizeBoost: Double =
    if (!scoring.plan.inputs.exists(_.isIds)) 1.0
    else math.sqrt(FewTexts / rows.count.toDouble).max(1.0).min(MaxStepSizeBoost)

  def solve(): TrainingResult =
    if (!trainsOnlyHead) {
      val module = Sequential(augmentation.toSeq ++ modelSpec.parts(training = true): _*)
      // Batch norms are frozen, because small batches would spoil their running statistics.
      val norms = scoring.graph.nodes.filter(_.runs(Fusion.BatchNorm)).map(_.name)
      val network = scoring.copy(module = module, frozen = stage.frozenNames ++ norms)
      resolvedStage.run(session, network, objective, stage.validates)(
        rows.read(rows.table),
        _ => initialWeights)
    } else {
      fitProbe(rows.table) { (probe, network) =>
        val probeStage = resolvedStage.withDefaults(ParamMap(stage.regParam -> probe.regParam))
        probeStage.run(session, network, objective, stage.validates)(
          probe.rows,
          _ => zeros(network))
      }
    }

  /**
   * The initial weights, with a head from a linear probe on a sample. The first gradients from a
   * random head would undo some of what the backbone has learned.
   */
  private def initialWeights: NetworkWeights = {
    val fraction = task.sampleRows / rows.count.toDouble
    fitProbe(if (fraction < 1) rows.table.sample(fraction, stage.getSeed) else rows.table) {
      (probe, network) =>
        val solver =
          FullBatch.LbfgsSolver(StartIterations, stage.getTol, probe.regParam, LossAveraging.ByRow)
        val progress = new ProgressReporter(
          session.sparkContext,
          s"${stage.uid}'s head",
          solver,
          objective.metricName,
          SilentObserver)
        new Trainer(network, objective, solver, validates = false, patience = 1, None, progress)
          .fit(probe.rows, zeros(network))
    }.learned
  }

  /**
   * Reads the published weights, lets `regress` fit a linear probe on `table`, and returns the
   * whole model with that probe as its head.
   */
  private def fitProbe(table: DataFrame)(regress: (
      LinearProbe,
      NetworkSpec) => TrainingResult): TrainingResult = {
    val backbone = scoring.copy(emitted = Seq(Family.Backbone))
    val bytes = scoring.graph.parameters.map(_.shape.size.toLong).sum * scoring.precision.bytes
    // A broadcast holds the weights both serialised and deserialised.
    if (session.sparkContext.isLocal) Heap.require(bytes, "Reading the model")
    else Heap.require(2 * bytes, "Broadcasting the model")
    val whole = base.weights(scoring)
    val probe = new LinearProbe(modelSpec.family, backbone, whole, rows.read(table), task.inverseL2)
    try {
      val solution =
        regress(probe, stage.specOf(probe.module(modelSpec.head.outputs), probe.shapes))
      probe.writeHead(solution.learned, scoring.graph, whole.weights)
      solution.copy(learned = whole)
    } finally probe.close()
  }
}

private object FineTuningRun {

  /**
   * The iterations of L-BFGS for a head that is trained further, and for one that is the final
   * result.
   */
  private val StartIterations: Int = 30
  private val ProbeIterations: Int = 100

  /**
   * Random crops lower the accuracy at first, and help only once each image has been seen in
   * several.
   */
  private val MaxAugmentedEpochs: Int = 8

  /** Below this many texts the step size grows, by up to `MaxStepSizeBoost` times. */
  private val FewTexts: Double = 2000
  private val MaxStepSizeBoost: Double = 2

  /** The head's step size is this many times the backbone's. */
  private val HeadStepSizeFactor: Double = 3

  private def zeros(network: NetworkSpec): NetworkWeights =
    NetworkWeights.initialised(network.graph, network.precision, seed = 0L, skipped = _ => true)

  private object SilentObserver extends ProgressObserver {
    override def advanced(epochs: Double): Unit = ()
    override def ended(epoch: Epoch, secondsLeft: Double): Unit = ()
  }
}

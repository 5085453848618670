package firesteel.pretrained.stages

import java.util.UUID

import org.apache.spark.ml.param.ParamMap
import org.apache.spark.sql.DataFrame

import firesteel.ml.FineTuner
import firesteel.ml.scoring.ModelWeights
import firesteel.nn.{Precision, Sequential}
import firesteel.nn.io.NetworkWeights
import firesteel.nn.plan.{Fusion, Names}
import firesteel.pretrained.{LinearProbe, ModelSpec}
import firesteel.pretrained.families.Family
import firesteel.task.{BroadcastRef, NetworkSpec}
import firesteel.train._
import firesteel.train.fullbatch.{LossAveraging, FullBatch}

/**
 * The model from which fine-tuning starts. Its backbone has the published weights, and its new head
 * has zeros.
 */
private[firesteel] final class InitialModel(val modelSpec: ModelSpec, val learned: NetworkWeights)

/**
 * The training data of a fine-tuning run.
 *
 * @param validates whether some rows are held out for validation
 * @param read reads and checks the rows of `table`, or of a sample of it
 */
private[firesteel] final class FineTuningRows(
    val table: DataFrame,
    val count: Long,
    val validates: Boolean,
    val read: DataFrame => CachedRows.Rows)

/**
 * One call of a [[FineTuner]]'s `fit`. It chooses the defaults that depend on the data, fits the
 * head as a [[LinearProbe]] (a logistic regression on the backbone's embeddings), and then trains
 * every layer that is not frozen. If only the head is trained, the probe is the whole fit.
 */
private[firesteel] final class FineTuningRun(
    stage: FineTuner[_, _],
    start: InitialModel,
    rows: FineTuningRows) {
  import FineTuningRun._
  import start.modelSpec

  private val session = rows.table.sparkSession
  private val objective = modelSpec.head.objective(stage.getClassWeights.toVector)

  /** The whole classifier, in the form that scores rather than the one that trains. */
  private val scoring: NetworkSpec =
    stage.specOf(modelSpec.classifier(training = false), modelSpec.shapes)
  private val frozenNames: Seq[String] = stage.getFrozen.toVector.map(_.stripSuffix("."))

  private val isBackboneFrozen: Boolean = {
    val graph = scoring.copy(frozen = frozenNames).graph
    graph.parameters.map(_.name).filter(Names.within(_, Family.Backbone)).forall(graph.isFrozen)
  }
  private val augmentation = stage.augmentation(isBackboneFrozen)

  /** Augmented images differ in each epoch, so their embeddings cannot be cached for a probe. */
  private val trainsOnlyHead: Boolean = isBackboneFrozen && augmentation.isEmpty

  /** A copy of the stage, with a chosen value for each param that the user has left unset. */
  lazy val resolvedStage: FineTuner[_, _] = {
    val chosen =
      if (trainsOnlyHead) ParamMap(stage.solver -> "l-bfgs", stage.maxIter -> ProbeIterations)
      else {
        val maxEpochs = if (augmentation.isEmpty) MaxEpochs else MaxAugmentedEpochs
        val epochs =
          math.round(math.sqrt(EpochScale / rows.count.toDouble)).max(1L).min(maxEpochs).toInt
        val defaults = ParamMap(stage.maxIter -> epochs)
        if (stage.getSolver != "adam") defaults
        else defaults.put(
          stage.stepSize -> modelSpec.family.stepSize * stepSizeBoost,
          stage.stepSizeFactors -> Map(Family.Head -> HeadStepSizeFactor))
      }
    val resolved = withDefaults(stage, chosen)
    // Any other fit has its solver's usual step size, which the model should show too.
    if (!resolved.solverKind.reads(resolved).contains(resolved.stepSize)) resolved
    else withDefaults(resolved, ParamMap(stage.stepSize -> resolved.chosenStepSize))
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
      val network = scoring.copy(module = module, frozen = frozenNames ++ norms)
      resolvedStage.run(session, network, objective, rows.validates)(
        rows.read(rows.table),
        _ => initialWeights)
    } else {
      fitProbe(rows.table) { (probe, network) =>
        val probeStage = withDefaults(resolvedStage, ParamMap(stage.regParam -> probe.regParam))
        probeStage.run(session, network, objective, rows.validates)(
          probe.rows,
          _ => zeros(network))
      }
    }

  /**
   * The initial weights, with a head from a linear probe on a sample. The first gradients from a
   * random head would undo some of what the backbone has learned.
   */
  private def initialWeights: NetworkWeights = {
    val fraction =
      MinProbeRows.max(ProbeRowsPerClass * modelSpec.head.outputs) / rows.count.toDouble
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
   * Lets `regress` fit a linear probe on `table`, and returns the whole model with that probe as
   * its head.
   */
  private def fitProbe(table: DataFrame)(regress: (
      LinearProbe,
      NetworkSpec) => TrainingResult): TrainingResult = {
    val backbone = scoring.copy(emitted = Seq(Family.Backbone))
    val learned = BroadcastRef(session.sparkContext, start.learned.in(scoring.precision))
    val weights = new ModelWeights(learned, Some(UUID.randomUUID), stays = false)
    val probe = new LinearProbe(modelSpec.family, backbone, weights, rows.read(table))
    try {
      val solution =
        regress(probe, stage.specOf(probe.module(modelSpec.head.outputs), probe.shapes))
      val whole = start.learned.copy(weights = start.learned.weights.copy)
      probe.writeHead(solution.learned, scoring.graph, whole.weights)
      solution.copy(learned = whole)
    } finally probe.close()
  }
}

private object FineTuningRun {

  /**
   * The sample for the initial head has at least this many rows, and `ProbeRowsPerClass` for each
   * class.
   */
  private val MinProbeRows: Double = 256
  private val ProbeRowsPerClass: Double = 64

  /**
   * The iterations of L-BFGS for a head that is trained further, and for one that is the final
   * result.
   */
  private val StartIterations: Int = 30
  private val ProbeIterations: Int = 100

  /**
   * The default number of epochs is the square root of this divided by the rows: 3 at 32,000 rows,
   * and 1 from 90,000.
   */
  private val EpochScale: Double = 200000
  private val MaxEpochs: Long = 3

  /**
   * Random crops lower the accuracy at first, and help only once each image has been seen in
   * several.
   */
  private val MaxAugmentedEpochs: Long = 8

  /** Below this many texts the step size grows, by up to `MaxStepSizeBoost` times. */
  private val FewTexts: Double = 2000
  private val MaxStepSizeBoost: Double = 2

  /** The head's step size is this many times the backbone's. */
  private val HeadStepSizeFactor: Double = 3

  private def zeros(network: NetworkSpec): NetworkWeights =
    NetworkWeights.initialised(network.graph, Precision.Float, seed = 0L, skipped = _ => true)

  private def withDefaults(stage: FineTuner[_, _], values: ParamMap): FineTuner[_, _] = {
    val unset = values.toSeq.filterNot(pair => stage.isSet(pair.param))
    stage.copy(ParamMap(unset: _*)).asInstanceOf[FineTuner[_, _]]
  }

  private object SilentObserver extends ProgressObserver {
    override def advanced(epochs: Double): Unit = ()
    override def ended(epoch: Epoch, secondsLeft: Double): Unit = ()
  }
}

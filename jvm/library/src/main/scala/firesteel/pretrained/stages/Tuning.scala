package firesteel.pretrained.stages

import java.util.UUID

import org.apache.spark.ml.param.ParamMap
import org.apache.spark.sql.DataFrame

import firesteel.ml.FineTuner
import firesteel.ml.scoring.ModelWeights
import firesteel.nn.{Precision, Sequential}
import firesteel.nn.io.Learned
import firesteel.nn.plan.{Fusion, Names}
import firesteel.pretrained.{LinearProbe, ModelSpec}
import firesteel.pretrained.families.Family
import firesteel.task.{BroadcastRef, NetworkSpec}
import firesteel.train._
import firesteel.train.fullbatch.{Averaging, FullBatch}

/** A model with a new head, whose weights are still 0. */
private[firesteel] final class TuningStart(val blueprint: ModelSpec, val learned: Learned)

/** @param read checks the rows of the table, or of a sample of it */
private[firesteel] final class TuningRows(
    val table: DataFrame,
    val count: Long,
    val validates: Boolean,
    val read: DataFrame => CachedRows.Rows)

/** One fit of a [[FineTuner]]. */
private[firesteel] final class Tuning(
    stage: FineTuner[_, _],
    start: TuningStart,
    rows: TuningRows) {
  import Tuning._
  import start.blueprint

  private val session = rows.table.sparkSession
  private val objective = blueprint.head.objective(stage.getClassWeights.toVector)
  private val scoring: NetworkSpec =
    stage.specOf(blueprint.classifier(training = false), blueprint.shapes)
  private val named: Seq[String] = stage.getFrozen.toVector.map(_.stripSuffix("."))

  private val isFrozen: Boolean = {
    val graph = scoring.copy(frozen = named).graph
    graph.parameters.map(_.name).filter(Names.within(_, Family.Backbone)).forall(graph.isFrozen)
  }
  private val augmentation = stage.augmentation(isFrozen)
  private val onlyProbes: Boolean = isFrozen && augmentation.isEmpty

  /** The stage with a value for each param that the user has left to the fit. */
  lazy val complete: FineTuner[_, _] = {
    val chosen =
      if (onlyProbes) ParamMap(stage.solver -> "l-bfgs", stage.maxIter -> ProbeIterations)
      else {
        val most = if (augmentation.isEmpty) MaxEpochs else MaxAugmentedEpochs
        val epochs =
          math.round(math.sqrt(EpochScale / rows.count.toDouble)).max(1L).min(most).toInt
        val own = ParamMap(stage.maxIter -> epochs)
        if (stage.getSolver != "adam") own
        else own.put(
          stage.stepSize -> blueprint.family.stepSize * stepSizeBoost,
          stage.stepSizeFactors -> Map(Family.Head -> HeadPace))
      }
    filling(stage, chosen)
  }

  /** Few texts make few steps. Longer ones serve them better than more epochs do. */
  private def stepSizeBoost: Double =
    if (!scoring.plan.inputs.exists(_.isIds)) 1.0
    else math.sqrt(FewTexts / rows.count.toDouble).max(1.0).min(MaxHaste)

  def solve(): Solution =
    if (!onlyProbes) {
      val module = Sequential(augmentation.toSeq ++ blueprint.parts(training = true): _*)
      // Small batches would spoil their moments.
      val norms = scoring.graph.nodes.filter(_.runs(Fusion.BatchNorm)).map(_.name)
      val network = scoring.copy(module = module, frozen = named ++ norms)
      complete.run(session, network, objective, rows.validates, Precision.Float)(
        rows.read(rows.table),
        _ => probed)
    } else {
      probing(rows.table) { (probe, network) =>
        val own = filling(complete, ParamMap(stage.regParam -> probe.regParam))
        own.run(session, network, objective, rows.validates, Precision.Float)(
          probe.rows,
          _ => zeros(network))
      }
    }

  /** A random head's first gradients would undo some of what the backbone has learned. */
  private def probed: Learned = {
    val share = LeastProbeRows.max(ProbeRowsEach * blueprint.head.outputs) / rows.count.toDouble
    probing(if (share < 1) rows.table.sample(share, stage.getSeed) else rows.table) {
      (probe, network) =>
        val solver =
          FullBatch.QuasiNewton(StartIterations, stage.getTol, probe.regParam, Averaging.ByRow)
        val progress = new Progress(
          session.sparkContext,
          s"${stage.uid}'s head",
          solver,
          objective.metricName,
          Unobserved)
        new Trainer(network, objective, solver, validates = false, patience = 1, None, progress)
          .fit(probe.rows, zeros(network), Precision.Float)
    }.learned
  }

  /** Gives what `regress` makes, as the whole model. */
  private def probing(table: DataFrame)(regress: (
      LinearProbe,
      NetworkSpec) => Solution): Solution = {
    val backbone = scoring.copy(emitted = Seq(Family.Backbone))
    val learned = BroadcastRef(session.sparkContext, start.learned.in(scoring.precision))
    val weights = new ModelWeights(learned, Some(UUID.randomUUID), stays = false)
    val probe = new LinearProbe(blueprint.family, backbone, weights, rows.read(table))
    try {
      val solution =
        regress(probe, stage.specOf(probe.module(blueprint.head.outputs), probe.shapes))
      val whole = start.learned.copy(weights = start.learned.weights.copy)
      probe.writeHead(solution.learned, scoring.graph, whole.weights)
      solution.copy(learned = whole)
    } finally probe.close()
  }
}

private object Tuning {

  /** The rows from which the head starts: at least, and for each class. */
  private val LeastProbeRows: Double = 256
  private val ProbeRowsEach: Double = 64

  /** For a head that training goes on with, and for one that is all of the fit. */
  private val StartIterations: Int = 30
  private val ProbeIterations: Int = 100

  /** The epochs are the root of this over the rows: 3 at 32,000 rows, and 1 from 90,000. */
  private val EpochScale: Double = 200000
  private val MaxEpochs: Long = 3

  /** Crops cost accuracy at first, and pay only once each image has been seen in several. */
  private val MaxAugmentedEpochs: Long = 8

  private val FewTexts: Double = 2000
  private val MaxHaste: Double = 2

  private val HeadPace: Double = 3

  private def zeros(network: NetworkSpec): Learned =
    Learned.drawn(network.graph, Precision.Float, seed = 0L, skipped = _ => true)

  private def filling(stage: FineTuner[_, _], values: ParamMap): FineTuner[_, _] = {
    val unset = values.toSeq.filterNot(pair => stage.isSet(pair.param))
    stage.copy(ParamMap(unset: _*)).asInstanceOf[FineTuner[_, _]]
  }

  private object Unobserved extends Observer {
    override def advanced(epochs: Double): Unit = ()
    override def ended(epoch: Epoch, secondsLeft: Double): Unit = ()
  }
}

package firesteel.ml

import java.util.Arrays

import org.apache.spark.ml.Estimator
import org.apache.spark.ml.param.ParamMap
import org.apache.spark.ml.util.{DefaultParamsWritable, MLWriter}
import org.apache.spark.sql.Dataset
import org.apache.spark.sql.functions.lit
import org.apache.spark.sql.types.StructType

import firesteel.belief.BeliefColumnSetters
import firesteel.data.{Columns, Examples}
import firesteel.nn.io.NetworkWeights
import firesteel.nn.runtime.Factors
import firesteel.objective.Contrast
import firesteel.task.NetworkSpec

/**
 * The base class of [[RestrictedBoltzmannMachine]] and [[DeepBeliefNetwork]]. It trains Boltzmann
 * machines by contrastive divergence, one at a time, each on the hidden probabilities of the
 * machine below it.
 */
abstract class BeliefEstimator[
    E <: BeliefEstimator[E, M],
    M <: BeliefModel[M]] private[firesteel] ()
    extends Estimator[M]
    with TrainingEstimator[E]
    with BeliefColumnSetters[E]
    with DefaultParamsWritable {

  def setVisibleSize(value: Int): E = withParam(visibleSize, value)
  def setVisibleUnits(value: String): E = withParam(visibleUnits, value)
  def setGibbsSteps(value: Int): E = withParam(gibbsSteps, value)
  def setPersistent(value: Boolean): E = withParam(persistent, value)

  override def copy(extra: ParamMap): E = copyAs[BeliefEstimator[E, M]](extra).asStage
  override def write: MLWriter = paramWriter

  override def transformSchema(schema: StructType): StructType = {
    // These three calls throw if their column is missing or has the wrong type.
    features(schema)
    validationFlag(schema)
    weightOf(schema)
    Columns.appended(schema, outputColumns.map(_.field))
  }

  /** Trains the machines from the bottom up. Each is a separate run of the trainer. */
  override def fit(dataset: Dataset[_]): M = {
    transformSchema(dataset.schema)
    val size = get(visibleSize).getOrElse(features(dataset.schema).flatSize(dataset))
    val complete: BeliefEstimator[E, M] = copy(ParamMap(visibleSize -> size))
    complete.updateDefaultStepSize()
    val raised = complete.raisedStepSize(dataset)
    raised.foreach(complete.setStepSize)
    val settings = raised.map(_ => BeliefEstimator.RaisedSetting -> "true").toMap
    val learned =
      complete.stack.machines.foldLeft(Option.empty[NetworkWeights]) { (below, machine) =>
        val forMachine: BeliefEstimator[E, M] = complete.copy(complete.paramsFor(machine, below))
        Some(forMachine.train(dataset, machine, below, settings))
      }
    // The state holds only the Gibbs chains of training, which a model does not need.
    complete.copyValues(model(learned.get.copy(state = Array.emptyDoubleArray))).setParent(this)
  }

  /** Creates the subclass's model from the weights of all machines. */
  private[firesteel] def model(learned: NetworkWeights): M

  /**
   * A step size above the default, for data that has few batches. Adam moves a weight by at most
   * about the step size, and a machine's weights start near 0 and must grow to about 1. So the
   * steps of one epoch add up to 1. The epochs play no part, because a fit may be resumed with
   * more.
   */
  private def raisedStepSize(dataset: Dataset[_]): Option[Double] = {
    def resumesWithDefault: Boolean = copyAs[BeliefEstimator[E, M]](paramsFor(0, None))
      .resumesWithout(dataset.sparkSession, BeliefEstimator.RaisedSetting)
    if (isSet(stepSize) || $(solver) != "adam" || resumesWithDefault) None
    else {
      val batches =
        math.ceil(trainingRows(withoutZeroWeights(dataset)).count().toDouble / $(batchSize))
      Some((1 / batches).min(
        BeliefEstimator.maxStepSize(stack.sizes.init.max))).filter(_ > chosenStepSize)
    }
  }

  /** The network that trains one machine, with those below it frozen. */
  private def networkFor(machine: Int): NetworkSpec = {
    val module = stack.training(machine, $(gibbsSteps), if ($(persistent)) $(batchSize) else 0)
    specOf(module, stack.shapes).copy(frozen = stack.parametersBelow(machine))
  }

  /** The params that differ between machines: the per-layer factors, and the checkpoint folder. */
  private def paramsFor(machine: Int, below: Option[NetworkWeights]): ParamMap = {
    def names(top: Int): Seq[String] = networkFor(top).graph.parameters.map(_.name)
    // A factor may name any machine, but the trainer refuses a name that its network lacks.
    val factors = Seq(stepSizeFactors, weightDecayFactors).map { param =>
      val all = Factors(param.name, $(param))
      all.check(names(stack.machines.last))
      param -> all.covering(names(machine))
    }
    // A checkpoint is valid only while the machines below it are unchanged, and raising maxIter
    // changes them. The folder's name therefore includes a hash of their weights.
    val suffix = below.fold("")(lower => "-" + Arrays.hashCode(lower.weights.toDoubles).toHexString)
    val folder =
      nonEmptyValue(checkpointPath).map(path => checkpointPath -> s"$path/machine-$machine$suffix")
    ParamMap(factors ++ folder: _*)
  }

  /** Trains one machine, and returns its weights together with those of the machines below. */
  private def train(
      dataset: Dataset[_],
      machine: Int,
      below: Option[NetworkWeights],
      settings: Map[String, String]): NetworkWeights = {
    val network = networkFor(machine)
    val objective = new Contrast
    val inputs = sources(dataset.schema, network.plan, inTraining = true)
    val examples = new Examples(inputs, Some(objective.targets), weightOf(dataset.schema), skips)
    val flag = validationFlag(dataset.schema)
    def initialWeights: NetworkWeights = {
      val random = NetworkWeights.initialised(network.graph, network.precision, $(seed))
      // The lower machines' weights come first in the vector.
      for (lower <- below) lower.weights.copyTo(0, random.weights, 0, lower.weights.length)
      random
    }
    run(dataset.sparkSession, network, objective, flag.nonEmpty, settings)(
      examples.of(dataset, flag.getOrElse(lit(false))),
      _ => initialWeights).learned
  }
}

private object BeliefEstimator {

  /** A checkpoint without this setting began with the solver's default step size, and keeps it. */
  private val RaisedSetting: String = "raisedStepSize"

  /** The noise in a hidden unit's input grows with the root of the number of its weights. */
  private def maxStepSize(visibleUnits: Int): Double =
    (0.4 / math.sqrt(visibleUnits.toDouble)).min(0.05)
}

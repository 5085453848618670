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
import firesteel.nn.io.Learned
import firesteel.nn.runtime.Factors
import firesteel.objective.Contrast
import firesteel.task.NetworkSpec

/**
 * Trains Boltzmann machines by contrastive divergence, each on what the one below it makes of the
 * rows.
 */
abstract class BeliefEstimator[
    E <: BeliefEstimator[E, M],
    M <: BeliefModel[M]] private[firesteel] ()
    extends Estimator[M]
    with Solving[E]
    with BeliefColumnSetters[E]
    with DefaultParamsWritable {

  def setVisibleSize(value: Int): E = withParam(visibleSize, value)
  def setVisibleUnits(value: String): E = withParam(visibleUnits, value)
  def setGibbsSteps(value: Int): E = withParam(gibbsSteps, value)
  def setPersistent(value: Boolean): E = withParam(persistent, value)

  override def copy(extra: ParamMap): E = copyAs[BeliefEstimator[E, M]](extra).asStage
  override def write: MLWriter = paramWriter

  override def transformSchema(schema: StructType): StructType = {
    features(schema)
    heldOut(schema)
    weightOf(schema)
    Columns.appended(schema, outputColumns.map(_.field))
  }

  override def fit(dataset: Dataset[_]): M = {
    transformSchema(dataset.schema)
    val size = get(visibleSize).getOrElse(features(dataset.schema).flatSize(dataset))
    val complete: BeliefEstimator[E, M] = copy(ParamMap(visibleSize -> size))
    complete.showDefaultStepSize()
    val learned = complete.stack.machines.foldLeft(Option.empty[Learned]) { (below, machine) =>
      val own: BeliefEstimator[E, M] = complete.copy(complete.paramsFor(machine, below))
      Some(own.train(dataset, machine, below))
    }
    complete.copyValues(model(learned.get.copy(state = Array.emptyDoubleArray))).setParent(this)
  }

  private[firesteel] def model(learned: Learned): M

  private def networkFor(machine: Int): NetworkSpec = {
    val module = stack.training(machine, $(gibbsSteps), if ($(persistent)) $(batchSize) else 0)
    specOf(module, stack.shapes).copy(frozen = stack.parametersBelow(machine))
  }

  private def paramsFor(machine: Int, below: Option[Learned]): ParamMap = {
    def names(top: Int): Seq[String] = networkFor(top).graph.parameters.map(_.name)
    val factors = Seq(stepSizeFactors, weightDecayFactors).map { param =>
      val all = Factors(param.name, $(param))
      all.check(names(stack.machines.last))
      param -> all.covering(names(machine))
    }
    // A checkpoint holds only for the machines below as they were. More epochs change those.
    val base = below.fold("")(own => "-" + Arrays.hashCode(own.weights.toDoubles).toHexString)
    val folder =
      filled(checkpointPath).map(path => checkpointPath -> s"$path/machine-$machine$base")
    ParamMap(factors ++ folder: _*)
  }

  private def train(dataset: Dataset[_], machine: Int, below: Option[Learned]): Learned = {
    val network = networkFor(machine)
    val objective = new Contrast
    val inputs = sources(dataset.schema, network.plan, inTraining = true)
    val examples = new Examples(inputs, Some(objective.targets), weightOf(dataset.schema), skips)
    val flag = heldOut(dataset.schema)
    def first: Learned = {
      val drawn = Learned.drawn(network.graph, network.precision, $(seed))
      for (own <- below) own.weights.copyTo(0, drawn.weights, 0, own.weights.length)
      drawn
    }
    run(dataset.sparkSession, network, objective, flag.nonEmpty, network.precision)(
      examples.of(dataset, flag.getOrElse(lit(false))),
      _ => first).learned
  }
}

package firesteel.train

import java.util.UUID

import scala.reflect.ClassTag

import org.apache.spark.SparkContext
import org.apache.spark.rdd.RDD

import firesteel.nn.TrainableNetwork
import firesteel.nn.io.NetworkWeights
import firesteel.nn.tensors.Values
import firesteel.objective.Objective
import firesteel.task.{BroadcastRef, CoreGrant, IdleNetworks, NetworkSpec, TaskNetwork}
import firesteel.train.transfer.Shipment

/**
 * The parts of a fit that never change: the network, the objective and the frozen weights. It is
 * serialised into every training task.
 *
 * @param frozen the frozen weights outside embedding tables
 * @param frozenTables by their index. They stay on an executor's heap, where its tasks share them
 */
private[firesteel] final class TrainingProblem private (
    val spec: NetworkSpec,
    val objective: Objective,
    frozen: Shipment,
    frozenTables: BroadcastRef[Map[Int, Values]])
    extends Serializable {

  /** Identifies this fit's networks among those that a JVM keeps idle between tasks. */
  private val key: UUID = UUID.randomUUID

  /** Every job whose tasks call `begin` must pass through this. */
  def neededBy[A: ClassTag](job: RDD[A]): RDD[A] = frozen.neededBy(job)

  /** The current task's network. It is reused from an earlier task of this fit where possible. */
  def start(cores: CoreGrant): TaskNetwork = cores.start(spec, key)

  /**
   * Resets a network for a new task, and sets its layer state and any frozen weights. The caller
   * still has to set all trained weights.
   */
  def begin(trainable: TrainableNetwork, state: Array[Double]): TrainableNetwork = {
    if (!trainable.isUsed) {
      frozen.part(0).foreach(trainable.frozen.write(0, _))
      for ((index, whole) <- frozenTables.value)
        trainable.setFrozenTable(spec.graph.tables(index), whole)
    }
    trainable.begin(state)
    trainable
  }

  /** Runs on the driver. In local mode it also frees the networks that the tasks left behind. */
  def close(mayBeInUse: Boolean): Unit = {
    IdleNetworks.drop(key)
    frozen.close(mayBeInUse)
    frozenTables.destroy()
  }
}

private[firesteel] object TrainingProblem {
  def apply(
      context: SparkContext,
      spec: NetworkSpec,
      objective: Objective,
      model: NetworkWeights): TrainingProblem = {
    val dense = Vector(spec.plan.frozen.of(model.weights)).filter(_.length > 0)
    val tables = spec.graph.tables.filter(_.frozen).map(_.index).map(at => at -> model.tables(at))
    val frozen = Shipment(context, Vector(dense))
    new TrainingProblem(spec, objective, frozen, BroadcastRef(context, tables.toMap))
  }
}

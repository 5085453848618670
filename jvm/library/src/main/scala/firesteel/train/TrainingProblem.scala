package firesteel.train

import java.util.UUID

import firesteel.nn.TrainableNetwork
import firesteel.nn.tensors.Values
import firesteel.objective.Objective
import firesteel.task.{CoreGrant, IdleNetworks, NetworkSpec, KryoSafeBroadcast, TaskNetwork}

/**
 * The weights that are not trained: whole embedding tables by their index, and all others in one
 * vector.
 */
private[firesteel] final case class FrozenWeights(weights: Values, tables: Map[Int, Values])

/**
 * The parts of a fit that never change: the network, the objective and the frozen weights. It is
 * serialised into every training task.
 */
private[firesteel] final class TrainingProblem(
    val spec: NetworkSpec,
    val objective: Objective,
    frozen: KryoSafeBroadcast[FrozenWeights])
    extends Serializable with AutoCloseable {

  /** Identifies this fit's networks among those that a JVM keeps idle between tasks. */
  private val key: UUID = UUID.randomUUID

  def frozenWeights: Values = frozen.value.weights

  /** The current task's network. It is reused from an earlier task of this fit where possible. */
  def start(cores: CoreGrant): TaskNetwork = cores.start(spec, key)

  /**
   * Calls `begin`, and sets the trained weights outside embedding tables. The caller still has to
   * set the rows of trained embedding tables.
   */
  def load(trainable: TrainableNetwork, weights: Values, state: Array[Double]): TrainableNetwork = {
    begin(trainable, state).setWeights(weights)
    trainable
  }

  /**
   * Resets a network for a new task, and sets its layer state and any frozen weights. The caller
   * still has to set all trained weights.
   */
  def begin(trainable: TrainableNetwork, state: Array[Double]): TrainableNetwork = {
    if (!trainable.isUsed) {
      trainable.setFrozen(frozen.value.weights)
      for ((index, whole) <- frozen.value.tables)
        trainable.setFrozenTable(spec.graph.tables(index), whole)
    }
    trainable.begin(state)
    trainable
  }

  /** Runs on the driver. In local mode it also frees the networks that the tasks left behind. */
  override def close(): Unit = {
    IdleNetworks.drop(key)
    frozen.destroy()
  }
}

package firesteel.train

import java.util.UUID

import firesteel.nn.Trainee
import firesteel.nn.tensors.Values
import firesteel.objective.Objective
import firesteel.task.{CoreGrant, IdleNetworks, NetworkSpec, Shipped, TaskNetwork}

/** The weights that are not trained: the dense ones packed, and whole tables by their index. */
private[firesteel] final case class Frozen(weights: Values, tables: Map[Int, Values])

/** What stays the same throughout a fit. Every task carries it. */
private[firesteel] final class Problem(
    val spec: NetworkSpec,
    val objective: Objective,
    frozen: Shipped[Frozen])
    extends Serializable with AutoCloseable {
  private val key: UUID = UUID.randomUUID

  def frozenWeights: Values = frozen.value.weights

  /** The present task's network, which an earlier task of this fit may have left behind. */
  def start(cores: CoreGrant): TaskNetwork = cores.start(spec, key)

  /** The trained tables' rows are still to be set. */
  def load(trainee: Trainee, weights: Values, state: Array[Double]): Trainee = {
    begin(trainee, state).setWeights(weights)
    trainee
  }

  /** All that is trained is still to be set. */
  def begin(trainee: Trainee, state: Array[Double]): Trainee = {
    if (!trainee.isUsed) {
      trainee.setFrozen(frozen.value.weights)
      for ((index, whole) <- frozen.value.tables)
        trainee.setFrozenTable(spec.graph.tables(index), whole)
    }
    trainee.begin(state)
    trainee
  }

  /** On the driver, whose JVM may have run the tasks too. */
  override def close(): Unit = {
    IdleNetworks.drop(key)
    frozen.destroy()
  }
}

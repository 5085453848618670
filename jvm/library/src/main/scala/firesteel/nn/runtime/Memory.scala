package firesteel.nn.runtime

import firesteel.nn.Precision
import firesteel.nn.plan.{Node, Plan}
import firesteel.nn.tensors.{Storage, Values, Workspace}

/**
 * The native memory of what one running network learns. `weights` and `gradient` are flat vectors
 * of every parameter but the embedding `tables`, and `state` holds what PyTorch calls buffers. Each
 * is allocated on first use.
 */
private[nn] final class Memory(val plan: Plan, val workspace: Workspace) {

  /** The seed of the current pass, from which dropout and other random layers draw. */
  var passSeed: Long = 0L

  /**
   * The weights that other networks use too, and the values that they are loaded from. A network
   * that has them has no `weights` of its own.
   */
  var shared: Option[(SharedWeights, Values)] = None

  lazy val weights: Storage = {
    require(
      shared.isEmpty,
      "A network that shares its weights can only score with built-in layers.")
    workspace.storage().reserve(plan.weightCount)
  }
  private var madeGradient: Boolean = false

  lazy val gradient: Storage = {
    madeGradient = true
    workspace.storage().reserve(plan.weightCount)
  }

  def hasGradient: Boolean = madeGradient

  lazy val state: Storage = workspace.storage(Precision.Double).reserve(plan.stateCount)

  val tables: IndexedSeq[NativeTable] = plan.graph.tables.map(new NativeTable(_, workspace))

  /** A seed that differs between layers, and between training passes. */
  def seedOf(node: Node): Long = passSeed + node.index * Memory.SeedStride
}

private object Memory {

  /** Odd and unrelated to any generator's own step, so that layers' streams do not overlap. */
  private val SeedStride: Long = 0x2545f4914f6cdd1dL
}

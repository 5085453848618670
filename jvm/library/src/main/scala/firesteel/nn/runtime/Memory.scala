package firesteel.nn.runtime

import firesteel.bridge.{Handles, Native}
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

  /** Weights that other networks use too. Set this before `weights` is first read. */
  var shared: Option[SharedWeights] = None

  lazy val weights: Storage = shared.fold(workspace.storage().reserve(plan.weightCount))(_.storage)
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

/**
 * A read-only weight vector in native memory. Networks of one plan and precision may score with it
 * concurrently, and then also share the copies that their layers repack for the matrix kernels.
 */
private[firesteel] final class SharedWeights(values: Values, owner: Handles) {
  private[nn] val storage: Storage = new Storage(owner, values.precision).load(values)
  Native.api.seal(storage.id)
}

package firesteel.nn

import firesteel.bridge.Native
import firesteel.nn.plan.{WeightRanges, Table, TableRows}
import firesteel.nn.runtime.{Memory, NativeTable, Optimiser, UpdateRule}
import firesteel.nn.tensors.{Storage, Values}

/**
 * The operations that solvers need on a running network: reading and writing its weights and
 * gradients, and running an optimiser on them.
 *
 * The dense weights are all parameters but the embedding tables. A vector of dense values here
 * covers only those that are trained, with the frozen ones left out. The values of an embedding
 * table cover only the rows that the network currently holds.
 */
private[firesteel] final class TrainableNetwork(val network: Network) {
  private val plan = network.plan
  private lazy val totals: Storage =
    network.withMemory(_.workspace.storage(Precision.Double).reserve(plan.weightCount))

  private var currentUpdater: Option[Updater] = None
  private var hasTotals: Boolean = false
  private var used: Boolean = false

  /** Whether an earlier task has called `begin`, so that the frozen weights are already set. */
  def isUsed: Boolean = used

  /**
   * Prepares a network that an earlier task may have used: it zeroes the gradients, and sets the
   * layers' `state`. The caller must then set the trained weights.
   */
  def begin(state: Array[Double]): Unit = {
    if (used && network.withMemory(_.hasGradient)) network.zeroGradient()
    if (hasTotals) network.withMemory(_ => totals.zero(plan.weightCount))
    hasTotals = false
    used = true
    network.setState(state)
  }

  /** The network's one optimiser, made on the first call. The caller must set its moments. */
  def updater(rule: UpdateRule): Updater = {
    if (currentUpdater.isEmpty) currentUpdater = Some(new Updater(rule))
    currentUpdater.get
  }

  def setFrozen(values: Values): Unit = write(_.weights, plan.frozen, values)

  def weights: Values = read(_.weights)
  def setWeights(values: Values): Unit = write(_.weights, plan.trained, values)

  /** Writes the trained weights from position `at` on. */
  def setWeights(at: Int, values: Values): Unit = network.withMemory { memory =>
    for (part <- plan.trained.within(at, values.length))
      values.slice(part.packedAt, part.length).write(memory.weights.id, part.start)
  }

  /** Fills `target` with the trained weights from position `at` on. */
  def readWeights(at: Int, target: Values): Unit = network.withMemory { memory =>
    plan.trained.within(at, target.length) match {
      case Seq(only) => target.read(memory.weights.id, only.start)
      case parts => for (part <- parts) memory.weights.readValues(
          part.start,
          part.length).copyTo(0, target, part.packedAt, part.length)
    }
  }

  def gradient: Values = read(_.gradient)
  def setGradient(values: Values): Unit = write(_.gradient, plan.trained, values)

  def setFrozenTable(table: Table, whole: Values): Unit = withTable(table)(_.lend(whole))
  def holdRows(table: Table, rows: TableRows): Unit = withTable(table)(_.hold(rows))
  def rowWeights(table: Table): Values = withTable(table)(_.weights)
  def rowGradient(table: Table): Values = withTable(table)(_.gradient)
  def setRowGradient(table: Table, values: Values): Unit = withTable(table)(_.setGradient(values))

  /**
   * Adds the dense gradient to a total in double precision, and zeroes it. This keeps a sum over
   * very many rows accurate in a float network.
   */
  def accumulateGradient(): Unit = network.withMemory { memory =>
    hasTotals = true
    Native.api.drain(memory.workspace.id, memory.gradient.id, totals.id, plan.weightCount)
  }

  def accumulatedGradient: Values = read(_ => totals)

  /**
   * An optimiser on this network. Create it after the tables hold their rows.
   *
   * Its `memory` is what it keeps between steps, in slots that each have a value for every trained
   * weight. Adam has two, its first and then its second moments. SGD has one with momentum, and
   * otherwise none. So the last slot is Adam's second moments, or SGD's momentum.
   */
  final class Updater(rule: UpdateRule) {
    private val optimiser = network.withMemory(new Optimiser(rule, _))

    def memory: Values = locked(optimiser.denseMemory)
    def setMemory(values: Values): Unit = locked(optimiser.setDenseMemory(values))

    def zeroAllButLastSlot(): Unit = locked(optimiser.dense.zero(lastSlot))
    def setLastSlot(at: Int, values: Values): Unit =
      locked(values.write(optimiser.dense.id, lastSlot + at))
    def readLastSlot(at: Int, target: Values): Unit =
      locked(target.read(optimiser.dense.id, lastSlot + at))

    def rowMemory(table: Table): Values = locked(optimiser.tableMemory(position(table)))

    def setRowMemory(table: Table, values: Values): Unit =
      locked(optimiser.setTableMemory(position(table), values))

    /** Takes step `number`, counted from 1, and zeroes the gradient. It returns the L2 penalty. */
    def step(rate: Double, number: Long): Double = locked(optimiser.step(rate, number))

    private def lastSlot: Int = (rule.slots - 1).max(0) * plan.trained.length
    private def position(table: Table): Int = plan.trainedTables.indexOf(table)
    private def locked[A](call: => A): A = network.withMemory(_ => call)
  }

  private def withTable[A](table: Table)(use: NativeTable => A): A =
    network.withMemory(memory => use(memory.tables(table.index)))

  private def read(storage: Memory => Storage): Values = network.withMemory { memory =>
    val source = storage(memory)
    plan.trained.parts match {
      case Seq(only) => source.readValues(only.start, only.length)
      case _ => plan.trained.pack(source.readValues(0, plan.weightCount))
    }
  }

  private def write(storage: Memory => Storage, spans: WeightRanges, packed: Values): Unit =
    network.withMemory { memory =>
      for (part <- spans.parts) {
        packed.slice(part.packedAt, part.length).write(storage(memory).id, part.start)
      }
    }
}

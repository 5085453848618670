package firesteel.nn

import firesteel.bridge.Native
import firesteel.nn.plan.Table
import firesteel.nn.runtime.{Memory, NativeTable, Optimiser, UpdateRule}
import firesteel.nn.tensors.{Storage, ValueStore, Values}

/**
 * The operations that solvers need on a running network: reading and writing its weights and
 * gradients, and running an optimiser on them.
 *
 * The dense weights are all parameters but the embedding tables. A vector of dense values here
 * covers only those that are trained, with the frozen ones left out. The values of an embedding
 * table cover only the rows that the network currently holds. The stores that it gives are views of
 * native memory, so they must not be used once another task may have the network.
 */
private[firesteel] final class TrainableNetwork(val network: Network) {
  private val plan = network.plan
  private lazy val totals: Storage =
    network.withMemory(_.workspace.storage(Precision.Double).reserve(plan.weightCount))

  private var currentUpdater: Option[Updater] = None
  private var hasTotals: Boolean = false
  private var used: Boolean = false

  /**
   * The optimiser steps that the weights have had, if a task has left them here for the next one,
   * and the driver has no copy of them.
   */
  var unsavedStep: Option[Long] = None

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
    unsavedStep = None
    network.setState(state)
  }

  /** The network's one optimiser, made on the first call. The caller must set its moments. */
  def updater(rule: UpdateRule): Updater = {
    if (currentUpdater.isEmpty) currentUpdater = Some(new Updater(rule))
    currentUpdater.get
  }

  def frozen: ValueStore = plan.frozen.of(whole(_.weights))
  def weights: ValueStore = plan.trained.of(whole(_.weights))
  def gradient: ValueStore = plan.trained.of(whole(_.gradient))

  def setFrozenTable(table: Table, whole: Values): Unit = withTable(table)(_.lend(whole))

  /** Makes a table hold the rows of these ascending `ids`, with these weights. */
  def holdRows(table: Table, ids: Array[Int], weights: ValueStore): Unit =
    withTable(table)(_.hold(ids, weights))

  def rowIds(table: Table): Array[Int] = withTable(table)(_.ids)
  def rowWeights(table: Table): ValueStore = withTable(table)(_.weights)
  def rowGradient(table: Table): ValueStore = withTable(table)(_.gradient)
  def setRowGradient(table: Table, rows: ValueStore): Unit = withTable(table)(_.setGradient(rows))

  /**
   * Adds the dense gradient to a total in double precision, and zeroes it. This keeps a sum over
   * very many rows accurate in a float network.
   */
  def accumulateGradient(): Unit = network.withMemory { memory =>
    hasTotals = true
    Native.api.drain(memory.workspace.id, memory.gradient.id, totals.id, plan.weightCount)
  }

  def accumulatedGradient: ValueStore = plan.trained.of(whole(_ => totals))

  /**
   * An optimiser on this network. Create it after the tables hold their rows.
   *
   * Its `memory` is what it keeps between steps, in slots that each have a value for every trained
   * weight. Adam has two, its first and then its second moments. SGD has one with momentum, and
   * otherwise none. So the last slot is Adam's second moments, or SGD's momentum.
   */
  final class Updater(rule: UpdateRule) {
    private val optimiser = network.withMemory(new Optimiser(rule, _))

    def memory: ValueStore = locked(optimiser.denseMemory)
    def zeroMemory(): Unit = locked(optimiser.zeroDenseMemory())

    /** A view of the last slot of `memory`, which is empty if there is none. */
    def lastSlot: ValueStore = {
      val (all, count) = (memory, plan.trained.length.min(memory.length))
      ValueStore.view(count, all.precision)(at =>
        ValueStore.Run(all, all.length - count + at, count - at))
    }

    def rowMemory(table: Table): ValueStore = locked(optimiser.tableMemory(position(table)))

    /** Takes step `number`, counted from 1, and zeroes the gradient. It returns the L2 penalty. */
    def step(rate: Double, number: Long): Double = locked(optimiser.step(rate, number))

    private def position(table: Table): Int = plan.trainedTables.indexOf(table)
    private def locked[A](call: => A): A = network.withMemory(_ => call)
  }

  private def withTable[A](table: Table)(use: NativeTable => A): A =
    network.withMemory(memory => use(memory.tables(table.index)))

  private def whole(storage: Memory => Storage): ValueStore =
    network.withMemory(storage(_).store(plan.weightCount))
}

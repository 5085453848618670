package firesteel.task

import org.apache.spark.TaskContext

import firesteel.nn._
import firesteel.nn.plan.{FlatGraph, Names, Plan}
import firesteel.nn.tensors.Heap

/**
 * All that a task needs, apart from weights, to start a network.
 *
 * @param shapes by the inputs' names
 * @param numThreads 0 for the cores that the task has
 * @param emitted the names of the modules whose outputs are wanted
 */
private[firesteel] final case class NetworkSpec(
    module: Module,
    shapes: Map[String, Shape],
    precision: Precision,
    numThreads: Int,
    engine: Engine,
    frozen: Seq[String] = Nil,
    emitted: Seq[String] = Seq(Names.Whole)) {

  @transient
  lazy val plan: Plan = {
    val graph = Module.graph(module, shapes, frozen, engine)
    new Plan(graph, inputGradient = false, emitted, engine)
  }

  def graph: FlatGraph = plan.graph
  def outputShape: Shape = plan.outputShapes.head

  def threads: Int = if (numThreads > 0) numThreads else Option(TaskContext.get()).fold(1)(_.cpus())

  /** Its weights are still to be set, and the caller closes it. */
  def start(maxThreads: Int = threads): Network =
    new Network(module, plan, precision, maxThreads, seed = 0L)

  /** As `start`, where the weights must first arrive on the heap. */
  def startReceiving(maxThreads: Int): Network = {
    Heap.require(2L * plan.weightCount * precision.bytes, s"Receiving ${plan.weightCount} weights")
    start(maxThreads)
  }

  /** A network that is freed, at the latest, when the present task ends in any way. */
  def startInTask(): Network = {
    val network = startReceiving(threads)
    TaskContext.get().addTaskCompletionListener[Unit](_ => network.close())
    network
  }
}

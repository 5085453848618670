package firesteel.task

import org.apache.spark.TaskContext

import firesteel.nn._
import firesteel.nn.plan.{FlatGraph, Names, Plan}
import firesteel.nn.tensors.Heap

/**
 * A serialisable description of a network: everything but the weights that a task needs to start
 * it.
 *
 * @param shapes the shape of one row of each input, by the input's name
 * @param numThreads the threads to compute on, or 0 for the cores that Spark gave the task
 * @param frozen the names of the modules and parameters that are not trained
 * @param emitted the names of the modules whose outputs the caller reads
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

  /** Starts the network. The caller must set its weights, and close it. */
  def start(maxThreads: Int = threads): Network =
    new Network(module, plan, precision, maxThreads, seed = 0L)

  /**
   * Like `start`, but first checks that the heap has room for twice the weights, since a broadcast
   * holds them both serialised and deserialised.
   */
  def startReceiving(maxThreads: Int): Network = {
    Heap.require(2L * plan.weightCount * precision.bytes, s"Receiving ${plan.weightCount} weights")
    start(maxThreads)
  }

  /** Starts a network that is closed when the current task ends, whether or not it succeeds. */
  def startInTask(): Network = {
    val network = startReceiving(threads)
    TaskContext.get().addTaskCompletionListener[Unit](_ => network.close())
    network
  }
}

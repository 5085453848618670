package firesteel.task

import org.apache.spark.TaskContext
import org.slf4j.LoggerFactory

import firesteel.bridge.Native
import firesteel.nn._
import firesteel.nn.plan.{FlatGraph, Names, Plan}

/**
 * A serialisable description of a network: everything but the weights that a task needs to start
 * it.
 *
 * @param shapes the shape of one row of each input, by the input's name
 * @param numThreads the threads to compute on, or 0 for the task's cores and any idle ones
 * @param frozen the names of the modules and parameters that are not trained
 * @param emitted the names of the modules whose outputs the caller reads
 * @param suitsBFloat16 whether the network is accurate enough in bfloat16 for `auto` to choose it
 */
private[firesteel] final case class NetworkSpec(
    module: Module,
    shapes: Map[String, Shape],
    precision: Precision,
    numThreads: Int,
    engine: Engine,
    frozen: Seq[String] = Nil,
    emitted: Seq[String] = Seq(Names.Whole),
    suitsBFloat16: Boolean = true) {

  @transient
  lazy val plan: Plan = {
    val graph = Module.graph(module, shapes, frozen, engine)
    new Plan(graph, inputGradient = false, emitted, engine)
  }

  def graph: FlatGraph = plan.graph
  def outputShape: Shape = plan.outputShapes.head

  def threads: Int = if (numThreads > 0) numThreads else Option(TaskContext.get()).fold(1)(_.cpus())

  /** Whether all layers run on the `native` engine, where the threads change no result. */
  def runsNatively: Boolean = plan.nodes.forall(_.engine == Engine.Native)

  /**
   * Whether a layer is the user's own. Such a layer may keep state, draw random numbers, or be
   * unsafe to run on several threads at once.
   */
  def hasUserLayers: Boolean = plan.nodes.exists(_.signature.kernel.isEmpty)

  /** Whether a task may use more cores than Spark gave it, when they are idle. */
  def borrowsCores: Boolean = numThreads == 0 && runsNatively

  /**
   * The precision in which this JVM runs the network. For `auto` that depends on its CPU, so the
   * driver's answer says nothing about an executor. Only the `native` engine has bfloat16.
   */
  def localPrecision: Precision =
    if (precision != Precision.Auto) precision
    else if (suitsBFloat16 && engine == Engine.Native && Native.api.prefersBfloat16())
      Precision.BFloat16
    else Precision.Float

  /** Starts the network. The caller must set its weights, and close it. */
  def start(maxThreads: Int = threads): Network = {
    if (precision == Precision.Auto) {
      LoggerFactory.getLogger("firesteel.ml").info(s"precision auto chose $localPrecision")
    }
    new Network(module, plan, localPrecision, maxThreads, seed = 0L)
  }

  /** Starts a network that is closed when the current task ends, whether or not it succeeds. */
  def startInTask(maxThreads: Int = threads): Network = {
    val network = start(maxThreads)
    TaskContext.get().addTaskCompletionListener[Unit](_ => network.close())
    network
  }
}

private[firesteel] object NetworkSpec {

  /** The most threads that the native library gives one network. */
  val MaxThreads: Int = 1024
}

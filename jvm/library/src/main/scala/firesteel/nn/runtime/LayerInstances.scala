package firesteel.nn.runtime

import scala.collection.mutable
import scala.util.Try
import scala.util.control.NonFatal

import firesteel.Messages
import firesteel.bridge.Native
import firesteel.nn.{Slice, Tensor}
import firesteel.nn.plan.{Node, Operation, Operator, Wire}
import firesteel.nn.tensors.Kernel

/** An operator that has no kernel, and runs in the JVM. */
private[firesteel] trait JvmOperator extends Operator {
  private[nn] def start(memory: Memory, node: Node): JvmRunner
}

/** The instance of a [[JvmOperator]] in one network. */
private[nn] trait JvmRunner extends AutoCloseable {
  def forward(input: Tensor, output: Tensor, training: Boolean): Unit
  def backward(input: Tensor, output: Tensor, gradient: Tensor, inputGradient: Option[Tensor]): Unit
  def startEpoch(): Unit
}

/** The layer instances of one network, native or in the JVM. Each is made by its first forward pass. */
private[nn] final class LayerInstances(memory: Memory) extends AutoCloseable {

  /**
   * The native layers, by first node and kernel. Training and inference share one, unless they fuse
   * it differently.
   */
  private val handles = mutable.Map.empty[(Int, Kernel), Long]
  private val byOperation = new java.util.IdentityHashMap[Operation, java.lang.Long]

  /** The weights of each native layer, by its handle, if they are shared with other networks. */
  private val sharedWeights = mutable.LongMap.empty[SharedLayerWeights]
  private val inJvm = mutable.LinkedHashMap.empty[Int, JvmRunner]

  /** The native layer of an operation that has a kernel. */
  def handle(operation: Operation): Long = byOperation.computeIfAbsent(operation, shared(_))

  /**
   * Runs `pass`, a forward pass of the operation's native layer on `rows` rows. If that packs
   * shared weights, their floats are freed.
   */
  def forward(operation: Operation, rows: Int)(pass: Long => Unit): Unit = {
    val layer = handle(operation)
    // An input of the network may be sparse in a later batch, and a sparse product reads the floats.
    def readsInput: Boolean = operation.group.sources.exists(_.isInstanceOf[Wire.FromInput])
    sharedWeights.get(layer) match {
      case Some(weights) if !readsInput => weights.forward(layer, rows)(pass(layer))
      case _ => pass(layer)
    }
  }

  /** Calls a user's layer, which it creates on first use, and names the layer in any failure. */
  def callJvm(node: Node)(call: JvmRunner => Unit): Unit = {
    def start: JvmRunner = node.operator.asInstanceOf[JvmOperator].start(memory, node)
    try call(inJvm.getOrElseUpdate(node.index, start))
    catch {
      case NonFatal(cause) =>
        throw new RuntimeException(s"${node.title} failed. ${Messages.reason(cause)}", cause)
    }
  }

  def startEpoch(): Unit =
    for (node <- memory.plan.nodes) {
      if (node.signature.kernel.isEmpty) callJvm(node)(_.startEpoch())
      // Once its count is zero, the next batch replaces the running statistics.
      else if (node.signature.poolsMoments && !node.frozen) {
        memory.state.write(node.state.last.offset, Array(0.0))
      }
    }

  /** Closes every layer that runs in the JVM, and then throws the first failure among them. */
  override def close(): Unit = {
    val started = inJvm.keys.toVector.map(memory.plan.graph.nodes)
    started.map(node => Try(callJvm(node)(_.close()))).foreach(_.get)
  }

  /** The native layer for an operation, which an equal one of the other program may have made. */
  private def shared(operation: Operation): java.lang.Long = {
    val group = operation.group
    handles.getOrElseUpdate(group.head.index -> group.kernel.get, create(operation))
  }

  private def create(operation: Operation): Long = {
    val nodes = operation.group.nodes
    def start(slices: Seq[Slice]): Int = slices.headOption.fold(0)(_.offset)
    val parameters = nodes.flatMap(_.weights)
    val sharedPart = memory.shared.map { case (weights, all) => weights.ofLayer(all, parameters) }
    val layer = memory.workspace.layer(
      operation.engine,
      operation.group.kernel.get,
      sharedPart.fold(memory.weights)(_.storage),
      if (sharedPart.isEmpty) start(parameters) else 0,
      memory.state,
      start(nodes.flatMap(_.state)),
      nodes.head.table.fold(Native.NoHandle)(table => memory.tables(table.index).id))
    sharedPart.foreach(sharedWeights(layer) = _)
    layer
  }
}

package firesteel.ml.scoring

import java.util.UUID

import org.apache.spark.TaskContext

import firesteel.bridge.NativeCache
import firesteel.nn.Network
import firesteel.nn.io.NetworkWeights
import firesteel.nn.runtime.SharedWeights
import firesteel.nn.tensors.Heap
import firesteel.task.{BroadcastRef, IdleNetworks, KryoSafeBroadcast, NetworkSpec}

/**
 * Carries a model's weights to the tasks that score with them, and starts networks on them.
 *
 * @param cacheKey if it is given, each JVM packs the weights into the kernels' native layout once,
 *   and its tasks share that copy
 * @param stays whether the shared copy is kept between jobs
 */
private[firesteel] final class ModelWeights(
    learned: BroadcastRef[NetworkWeights],
    cacheKey: Option[UUID],
    stays: Boolean = true)
    extends Serializable {

  def areShared: Boolean = cacheKey.nonEmpty

  /** Starts a network with its own copy of the weights. The caller closes it. */
  def start(spec: NetworkSpec): Network = Network.started(spec.start())(_.loadValues(learned.value))

  /** Starts a network that is closed, at the latest, when the present task ends. */
  def startInTask(spec: NetworkSpec, maxThreads: Int): Network = {
    // The fit that made this model may have left idle networks here, whose memory is now needed.
    IdleNetworks.dropSpare()
    if (learned.isInstanceOf[KryoSafeBroadcast[_]]) {
      // A broadcast holds the weights both serialised and deserialised.
      val count = spec.graph.parameters.map(_.shape.size.toLong).sum
      Heap.require(2L * count * spec.precision.bytes, s"Receiving $count weights")
    }
    lazy val weights = learned.value
    val lease = cacheKey.map { key =>
      val name = key -> spec.emitted
      val leased = NativeCache.lease(name, stays) { owner =>
        NativeCache.tiedTo(name, weights)
        new SharedWeights(owner)
      }
      TaskContext.get().addTaskCompletionListener[Unit](_ => leased.close())
      leased
    }
    val network = spec.startInTask(maxThreads)
    lease.fold(network.loadValues(weights))(shared => network.loadValues(weights, shared.value))
    network
  }
}
